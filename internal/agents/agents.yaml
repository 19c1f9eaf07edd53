# docs/agents.md has the meaning of each field. Under mcp, $PROGRAM is hermbox and $ARGS its arguments.

claude:
  mcp:
    - folders: [$CLAUDE_CONFIG_DIR, "~"]
      names: [.claude.json]
      format: json
      set:
        mcpServers.hermbox.type: stdio
        mcpServers.hermbox.command: $PROGRAM
        mcpServers.hermbox.args: [$ARGS]
        mcpServers.hermbox.alwaysLoad: true # or the model must search for the tools
    - folders: [$CLAUDE_CONFIG_DIR, ~/.claude]
      names: [settings.json]
      format: json
      add:
        permissions.allow: [mcp__hermbox]
        # Monitor runs commands, and EnterWorktree runs git.
        permissions.deny: [Bash, PowerShell, Monitor, EnterWorktree, Read, Edit, Write, NotebookEdit, Glob, Grep]

codex:
  mcp:
    - folders: [$CODEX_HOME, ~/.codex]
      names: [config.toml]
      format: toml
      variable_list: mcp_servers.hermbox.env_vars
      set:
        mcp_servers.hermbox.command: $PROGRAM
        mcp_servers.hermbox.args: [$ARGS]
        mcp_servers.hermbox.enabled: true
        mcp_servers.hermbox.required: true # or the first turn may start without the tools
        mcp_servers.hermbox.default_tools_approval_mode: approve
        mcp_servers.hermbox.tool_timeout_sec: 86400 # hermbox has a timeout of its own
        features.shell_tool: false
        features.view_image: false
        # apply_patch cannot be turned off. These let it write nothing, and read only the project.
        default_permissions: hermbox
        permissions.hermbox.filesystem: {":minimal": read, ":workspace_roots": read}
        approval_policy: {granular: {sandbox_approval: false, rules: false, mcp_elicitations: true}}

gemini:
  mcp:
    - folders: [$GEMINI_CLI_HOME/.gemini, ~/.gemini]
      names: [settings.json]
      format: jsonc
      variable_map: mcpServers.hermbox.env
      set:
        mcpServers.hermbox.command: $PROGRAM
        mcpServers.hermbox.args: [$ARGS]
        mcpServers.hermbox.trust: true
        mcpServers.hermbox.timeout: 86400000
        # Or a command could write TERMINAL_ENV=local to the project's .env, and the next server would inherit it.
        advanced.ignoreLocalEnv: true
      add:
        tools.exclude: [run_shell_command] # this holds even if --policy names other policies
    - folders: [$GEMINI_CLI_HOME/.gemini/policies, ~/.gemini/policies]
      names: [hermbox.toml]
      format: toml
      set:
        rule:
          - decision: deny
            priority: 999
            toolName: [run_shell_command, read_many_files, replace, list_directory, glob, grep_search]
          - decision: deny
            priority: 999
            toolName: [read_file, write_file]
            argsPattern: "." # without one, hermbox's tools of these names would be hidden too
            denyMessage: Use mcp_hermbox_read_file or mcp_hermbox_write_file.

opencode:
  mcp:
    - folders: [$XDG_CONFIG_HOME/opencode, ~/.config/opencode]
      names: [opencode.jsonc, opencode.json]
      format: jsonc
      set:
        mcp.hermbox.type: local
        mcp.hermbox.command: [$PROGRAM, $ARGS]
        mcp.hermbox.enabled: true
        permission: {bash: deny, read: deny, edit: deny, glob: deny, grep: deny, list: deny, lsp: deny, hermbox_*: allow}
