name: brokenbox
version: 1.0.0
kind: backend
abi: 1
transport: simple
flags: {is_remote: true, is_container: true}
settings:
  url: {type: url, default: "https://api.acmebox.example"}
  fault: {type: string, default: none}
capabilities:
  http:
    - origin: "{url}"
      allow: ["POST /v1/boxes", "POST /v1/boxes/*/exec", "DELETE /v1/boxes/*"]
      credential: {env: BROKENBOX_TOKEN, header: Authorization, prefix: "Bearer "}
      reason: Creates boxes and runs commands in them
