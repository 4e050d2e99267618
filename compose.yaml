# docker compose up --detach, and open the link in its log. Or first put a config in config/sightd.toml.
services:
  sightd:
    build: .
    image: localhost/sightd
    restart: unless-stopped
    # So that addresses in the config mean what they say, and discovery finds cameras.
    network_mode: host
    volumes:
      - ./config:/etc/sightd:ro
      - /etc/localtime:/etc/localtime:ro # alert hours and daily counts are in local time
      - state:/var/lib/sightd
      - cache:/var/cache/sightd
    # For a webcam, with the number that `stat -c %g /dev/video0` prints. A group's name would be the image's.
    # devices: [/dev/video0]
    # group_add: ["44"]
    init: true
    stop_grace_period: 15s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]

volumes:
  state:
  cache:
