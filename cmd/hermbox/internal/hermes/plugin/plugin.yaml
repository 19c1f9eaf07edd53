name: hermbox
version: 1.0.0
kind: backend
description: Runs commands on hermbox's backends. Written by `hermbox hermes install`.
