name: acmebox
version: 1.0.0
kind: backend
abi: 1
transport: simple
display_name: AcmeBox
description: The tutorial's made-up sandbox service, from AssemblyScript
setup:
  - Put ACMEBOX_TOKEN in the profile's .env
  - Set terminal.acmebox_url to the address of an AcmeBox server
flags:
  is_remote: true
  is_container: true
  skip_container_guards: true
  cache_path_base: ~/.hermes
  strip_env_keys: [ACMEBOX_TOKEN]
  session_isolated_when_nonpersistent: true
settings:
  url: {type: url, default: "https://api.acmebox.example", description: The address of the AcmeBox API}
capabilities:
  http:
    - origin: "{url}"
      allow: ["POST /v1/boxes", "POST /v1/boxes/*/exec", "DELETE /v1/boxes/*"]
      credential: {env: ACMEBOX_TOKEN, header: Authorization, prefix: "Bearer "}
      reason: Creates boxes and runs commands in them
