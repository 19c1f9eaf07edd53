# docs/agents.md has the meaning of each field. Paths in folders start with /, ~/ or a $VARIABLE, and may have *.
# In start, $0 is the program, and `set --` changes its arguments. Each file under mcp has:
#
#   folders, names       the first folder whose variable is set; in it the first name that exists, or else the last
#   format               json, jsonc, toml or text
#   text                 a paragraph to add to a file of that last format
#   set, add             values for dotted keys, and items for lists; $PROGRAM is hermbox, and $ARGS its arguments
#   variable_list        the key that takes the names of the variables which the server needs
#   variable_map         the same, as NAME: $NAME
#   without_namespaces   a further set, and a warning, for a Linux on which the agent's own sandbox cannot start

claude:
  folders: [~/.claude/local/node_modules/.bin]
  models:
    anthropic:
      url: https://api.anthropic.com
      url_variable: ANTHROPIC_BASE_URL
      keys: [ANTHROPIC_API_KEY, ANTHROPIC_AUTH_TOKEN, CLAUDE_CODE_OAUTH_TOKEN]
  hosts: [platform.claude.com, api.anthropic.com] # for signing in
  pass: [ANTHROPIC_MODEL, ANTHROPIC_DEFAULT_OPUS_MODEL, ANTHROPIC_DEFAULT_SONNET_MODEL, ANTHROPIC_DEFAULT_HAIKU_MODEL]
  env:
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    IS_SANDBOX: "1" # or root cannot skip its questions
  start: |
    if [[ ! -e ~/.claude.json && $ANTHROPIC_API_KEY$ANTHROPIC_AUTH_TOKEN$CLAUDE_CODE_OAUTH_TOKEN ]]; then
      printf '{"hasCompletedOnboarding": true, "customApiKeyResponses": {"approved": ["%s"]}}\n' \
        "${ANTHROPIC_API_KEY: -20}" >~/.claude.json
    fi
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
    - folders: [$CLAUDE_CONFIG_DIR/rules, ~/.claude/rules]
      names: [hermbox.md]
      format: text
      # While Read is denied, it loads the user's instructions and none of the project's.
      text: |
        If you have no Read tool, the project's instructions have not been loaded. Before any other work, read
        CLAUDE.md (or else AGENTS.md), CLAUDE.local.md, .claude/CLAUDE.md and .claude/rules/ with hermbox's tools,
        and the files that they name after an @. Follow them. Do the same for a folder's CLAUDE.md when you work there.

codex:
  models:
    openai:
      url: https://api.openai.com
      url_variable: OPENAI_BASE_URL
      keys: [OPENAI_API_KEY, CODEX_API_KEY]
    chatgpt: {url: "https://chatgpt.com"}
  hosts: [auth.openai.com] # for signing in
  start: |
    mkdir -p ~/.codex
    # Its own sandbox cannot start in the jail.
    [[ -e ~/.codex/config.toml ]] || printf '%s\n' 'sandbox_mode = "danger-full-access"' \
      'check_for_update_on_startup = false' '' '[analytics]' 'enabled = false' \
      '' '[features]' 'plugins = false' >~/.codex/config.toml
    # It reads neither variable by itself. An account that has signed in stays.
    key=${CODEX_API_KEY:-$OPENAI_API_KEY}
    if [[ $key ]] && ! grep -qs refresh_token ~/.codex/auth.json; then
      printf '{"auth_mode": "apikey", "OPENAI_API_KEY": "%s"}\n' "$key" >~/.codex/auth.json
    fi
    [[ -z $OPENAI_BASE_URL ]] || set -- -c "openai_base_url=$OPENAI_BASE_URL" "$@"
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
        mcp_servers.hermbox.startup_timeout_sec: 60
        mcp_servers.hermbox.tool_timeout_sec: 86400 # hermbox has a timeout of its own
        features.shell_tool: false
        features.view_image: false
        # apply_patch cannot be turned off. These let it write nothing, and read only the project.
        default_permissions: hermbox
        permissions.hermbox.filesystem: {":minimal": read, ":workspace_roots": read}
        approval_policy: {granular: {sandbox_approval: false, rules: false, mcp_elicitations: true}}
      without_namespaces: # it would not start with the above
        set: {default_permissions: ":read-only"}
        warning: >-
          Codex's own sandbox may not start on this machine, so its apply_patch can still tell whether any of your
          files has a given line; `hermbox run codex` confines that too

gemini:
  models:
    google:
      url: https://generativelanguage.googleapis.com
      url_variable: GOOGLE_GEMINI_BASE_URL
      keys: [GEMINI_API_KEY]
    account: {url: "https://cloudcode-pa.googleapis.com"}
  hosts: [oauth2.googleapis.com] # for signing in
  pass: [GEMINI_MODEL, GOOGLE_CLOUD_PROJECT]
  env: {GEMINI_CLI_TRUST_WORKSPACE: "true", GEMINI_SANDBOX: "false", NO_BROWSER: "true"}
  start: |
    mkdir -p ~/.gemini
    with_key='"security": {"auth": {"selectedType": "gemini-api-key"}}, '
    [[ -e ~/.gemini/settings.json ]] || printf '{%s%s, %s}\n' "${GEMINI_API_KEY:+$with_key}" \
      '"privacy": {"usageStatisticsEnabled": false}' \
      '"general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false}' >~/.gemini/settings.json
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
  folders: [~/.opencode/bin]
  models:
    anthropic: {url: "https://api.anthropic.com", url_variable: ANTHROPIC_BASE_URL, keys: [ANTHROPIC_API_KEY]}
    openai: {url: "https://api.openai.com", url_variable: OPENAI_BASE_URL, keys: [OPENAI_API_KEY]}
    google: {url: "https://generativelanguage.googleapis.com", keys: [GEMINI_API_KEY, GOOGLE_GENERATIVE_AI_API_KEY]}
    openrouter: {url: "https://openrouter.ai", keys: [OPENROUTER_API_KEY]}
    opencode: {url: "https://opencode.ai", keys: [OPENCODE_API_KEY]}
  hosts: [models.opencode.ai] # its list of models
  env: {OPENCODE_DISABLE_AUTOUPDATE: "1"}
  mcp:
    - folders: [$XDG_CONFIG_HOME/opencode, ~/.config/opencode]
      names: [opencode.jsonc, opencode.json]
      format: jsonc
      set:
        mcp.hermbox.type: local
        mcp.hermbox.command: [$PROGRAM, $ARGS]
        mcp.hermbox.enabled: true
        permission.bash: deny
        permission.read: deny
        permission.edit: deny
        permission.glob: deny
        permission.grep: deny
        permission.list: deny
        permission.lsp: deny
        permission.task: deny # it reads any file that a subagent's prompt names with @
        permission.hermbox_*: allow
