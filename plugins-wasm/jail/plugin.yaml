name: jail
version: 1.0.0
kind: backend
abi: 1
transport: duplex
display_name: Jail
description: This machine, confined to the workspace, with no network
flags:
  is_remote: false
  is_container: false
  session_isolated_when_nonpersistent: true
capabilities:
  confined:
    reason: Runs commands on this machine under Landlock and seccomp
