name: e2b
version: 1.0.0
kind: backend
abi: 1
transport: simple
display_name: E2B
description: Runs commands in an E2B microVM
setup:
  - Make an API key at https://e2b.dev/dashboard
  - Put E2B_API_KEY in the profile's .env
flags:
  cache_path_base: ~/.hermes
  strip_env_keys: [E2B_API_KEY, E2B_ACCESS_TOKEN]
  session_isolated_when_nonpersistent: true
settings:
  template: {type: string, default: base, description: "The template that a sandbox is made from, which also sets its size"}
  api_url: {type: url, env: E2B_API_URL, default: "https://api.e2b.app", description: The address of the API}
  sandbox_url: {type: url, env: E2B_SANDBOX_URL, default: "https://sandbox.e2b.app", description: The address of the proxy that carries commands}
  domain: {type: string, env: E2B_DOMAIN, description: "The domain of another installation of E2B, which needs both addresses set"}
capabilities:
  http:
    - origin: "{api_url}"
      allow:
        - GET /v2/sandboxes
        - POST /v2/sandboxes
        - POST /v2/sandboxes/*/connect
        - GET /sandboxes/*
        - DELETE /sandboxes/*
        - POST /sandboxes/*/pause
      credential: {env: E2B_API_KEY, header: X-API-Key}
      # A transform holds the keys that E2B adds to the traffic of another of the team's sandboxes.
      secrets: [envdAccessToken, trafficAccessToken, transform]
      keep_from: [POST /v2/sandboxes, POST /v2/sandboxes/*/connect]
      reason: Creates, finds, pauses, resumes and deletes sandboxes
    - origin: "{sandbox_url}"
      allow: [POST /process.Process/Start, POST /files]
      # The proxy goes by the first two, so with its own the plugin could send the token to another server.
      headers:
        E2b-Sandbox-Id: "{sandboxID}"
        E2b-Sandbox-Port: "49983"
        X-Access-Token: "{envdAccessToken}"
      reason: Runs commands in the sandbox, and uploads their input
