#!/usr/bin/env bash
# The best that an operator can put together from Debian's packages.
# Usage: rival.sh watch|once INBOX SCRATCH BUCKET, with an rclone remote `store` in the environment.
set -euo pipefail
inbox=$2 scratch=$3 bucket=$4
mkdir -p "$inbox/processed" "$scratch"

# No request but the PUT itself, which carries the checksum.
rclone=(rclone --config /dev/null --no-check-dest --s3-no-check-bucket --s3-no-head)
thumbnail=(vipsthumbnail --size '800x800>' -o "$scratch/%s.jpg[Q=82,strip]")

send() {
  "${rclone[@]}" copyto "$inbox/$1" "store:$bucket/full/$1" &
  "${thumbnail[@]}" "$inbox/$1"
  "${rclone[@]}" moveto "$scratch/${1%.*}.jpg" "store:$bucket/low/$1"
  wait $!
  mv "$inbox/$1" "$inbox/processed/"
}

if [[ $1 == watch ]]; then
  inotifywait --monitor --event close_write,moved_to --format %f "$inbox" | while read -r name; do
    send "$name" &
  done
else
  photos=("$inbox"/*.jpg)
  cores=$(nproc)
  "${rclone[@]}" copy --max-depth 1 "$inbox" "store:$bucket/full" &
  printf '%s\0' "${photos[@]}" |
    VIPS_CONCURRENCY=1 xargs -0 -P "$cores" -n $(((${#photos[@]} + cores - 1) / cores)) "${thumbnail[@]}"
  "${rclone[@]}" move "$scratch" "store:$bucket/low"
  wait $!
  mv "${photos[@]}" "$inbox/processed/"
fi
