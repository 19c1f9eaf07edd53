name: daytona
version: 1.2.0
kind: backend
abi: 1
transport: simple
display_name: Daytona
description: Runs commands in a Daytona cloud sandbox
setup:
  - Make an API key at https://app.daytona.io that may write and delete sandboxes
  - Put DAYTONA_API_KEY in the profile's .env
flags:
  cache_path_base: ~/.hermes
  strip_env_keys: [DAYTONA_API_KEY, DAYTONA_JWT_TOKEN]
  session_isolated_when_nonpersistent: true
settings:
  image: {type: string, default: "nousresearch/hermes-sandbox:desktop", description: The image that a sandbox is made from}
  target: {type: string, env: DAYTONA_TARGET, description: The region}
  api_url: {type: url, env: DAYTONA_API_URL, default: "https://app.daytona.io/api", description: The address of the API}
  toolbox_url: {type: url, default: "https://proxy.app.daytona.io/toolbox", description: The address of the proxy that carries commands}
capabilities:
  http:
    - origin: "{api_url}"
      allow:
        - GET /sandbox
        - POST /sandbox
        - GET /sandbox/*
        - DELETE /sandbox/*
        - POST /sandbox/*/start
        - POST /sandbox/*/stop
        - POST /sandbox/*/recover
        - POST /sandbox/*/resize
        - POST /sandbox/*/autostop/*
      credential: &key {env: DAYTONA_API_KEY, header: Authorization, prefix: "Bearer "}
      secrets: [env, outboundProxyUrl]
      reason: Creates, starts, resizes, recovers, stops and deletes sandboxes
    - origin: "{toolbox_url}"
      allow: ["POST /*/process/execute", "POST /*/files/bulk-upload", "GET /*/user-home-dir"]
      credential: *key
      reason: Runs commands in a sandbox, and uploads their input
