from stand_uploader.cli.main import main

raise SystemExit(main())
