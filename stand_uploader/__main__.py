from stand_uploader.cli import main

raise SystemExit(main())
