name: sprites
version: 1.0.0
kind: backend
abi: 1
transport: duplex
display_name: Sprites
description: Runs commands in a Fly.io Sprite
setup:
  - Make a token at https://sprites.dev/account
  - Put SPRITES_TOKEN in the profile's .env
flags:
  cache_path_base: ~/.hermes
  strip_env_keys: [SPRITES_TOKEN, SPRITE_TOKEN]
  session_isolated_when_nonpersistent: true
settings:
  url: {type: url, default: "https://api.sprites.dev", description: The address of the API}
capabilities:
  http:
    - origin: "{url}"
      allow: ["GET /v1/sprites", "POST /v1/sprites", "GET /v1/sprites/*", "DELETE /v1/sprites/*"]
      credential: &token {env: SPRITES_TOKEN, header: Authorization, prefix: "Bearer "}
      reason: Creates, finds and deletes sprites
  websocket:
    - origin: "{url}"
      allow: ["GET /v1/sprites/*/exec"]
      credential: *token
      reason: Runs commands in a sprite
