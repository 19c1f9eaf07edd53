name: vercel_sandbox
short_name: vercel
version: 1.1.0
kind: backend
abi: 1
transport: simple
display_name: Vercel Sandbox
description: Runs commands in a Vercel Sandbox microVM
setup:
  - Make an access token at https://vercel.com/account/tokens
  - Put VERCEL_TOKEN, VERCEL_TEAM_ID and VERCEL_PROJECT_ID in the profile's .env
flags:
  cache_path_base: ~/.hermes
  strip_env_keys: [VERCEL_TOKEN, VERCEL_OIDC_TOKEN]
  session_isolated_when_nonpersistent: true
settings:
  image: {type: string, description: "The image that a sandbox is made from, such as vercel/sandbox/node:24"}
  runtime: {type: string, description: "An older kind of image, such as node24 or python3.13, for when no image is set"}
  team_id: {type: string, env: VERCEL_TEAM_ID, description: The team that owns the sandboxes}
  project_id: {type: string, env: VERCEL_PROJECT_ID, description: The project that holds the sandboxes}
  api_url: {type: url, default: "https://api.vercel.com", description: The address of the API}
capabilities:
  http:
    - origin: "{api_url}"
      allow:
        - GET /v2/sandboxes
        - POST /v2/sandboxes
        - POST /v3/sandboxes
        - GET /v2/sandboxes/*
        - PATCH /v2/sandboxes/*
        - DELETE /v2/sandboxes/*
        - GET /v2/sandboxes/sessions/*
        - POST /v2/sandboxes/sessions/*/stop
        - POST /v2/sandboxes/sessions/*/extend-timeout
        - POST /v2/sandboxes/sessions/*/cmd
        - GET /v2/sandboxes/sessions/*/cmd/*
        - GET /v2/sandboxes/sessions/*/cmd/*/logs
        - POST /v2/sandboxes/sessions/*/fs/write
      credential: {env: VERCEL_TOKEN, header: Authorization, prefix: "Bearer "}
      reason: Creates, resumes, stops and deletes sandboxes, runs commands in them, and uploads their input
