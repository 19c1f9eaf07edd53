// The parts of the HTTP API's answers that the page reads. /openapi.json describes them.

/**
 * @typedef {{message: string, hint: string}} Problem
 * @typedef {{cursor: string, activity: string, records: string, config: string}} Versions
 * @typedef {{ok: boolean, label: string, detail: string}} Check
 * @typedef {{name: string, version: string, state: string, managed?: boolean, problem?: Problem}} Plugin
 * @typedef {{url: string, configured?: string, allow?: string[], credential?: {env: string}}} Origin
 * @typedef {{backend?: string, sandbox?: string, workspace?: string}} Place
 * @typedef {{decision?: string, by?: string, reason?: string, host?: string}} Approval
 * @typedef {{host: string, port?: number, decision: string, reason?: string, entry?: string, allowed?: boolean}} Host
 * @typedef {{id: number, paths: string[] | null, count: number}} Changed
 * @typedef {{path: string, action: string, note?: string, left_out?: string}} ChangedPath
 * @typedef {{time: string, backend?: string, session?: string, path?: string, status?: string, reason?: string}} Entry
 * @typedef {"once" | "session" | "always" | "deny"} Answer
 */

/**
 * @typedef {object} Question
 * @property {string} id
 * @property {string} kind
 * @property {string} command
 * @property {string} [host]
 * @property {string} reason
 * @property {string} backend
 * @property {string} session
 * @property {string} project
 * @property {string} [cwd]
 * @property {string} expires
 * @property {Answer[]} answers
 * @property {boolean} [needs_terminal]
 */

/**
 * @typedef {object} Session
 * @property {string} id
 * @property {string} sandbox
 * @property {string} backend
 * @property {string} [workspace]
 * @property {string} cwd
 * @property {string} last_used
 * @property {Item[] | null} running
 * @property {Item} [last]
 * @property {boolean} [new]
 */

/**
 * @typedef {object} Item One thing that a session did.
 * @property {string} key
 * @property {string} kind
 * @property {string} time
 * @property {string} [command]
 * @property {number} [cut]
 * @property {string} [status]
 * @property {number} [exit_code]
 * @property {number} [duration_ms]
 * @property {string} [reason]
 * @property {string} [job]
 * @property {string} [path]
 * @property {string} [workspace]
 * @property {string} [decision]
 * @property {string} [by]
 * @property {string} [host]
 * @property {Changed} [changed]
 * @property {boolean} [undone]
 * @property {Approval[]} [approvals]
 * @property {Host[]} [hosts]
 */

/**
 * @typedef {object} Change
 * @property {number} id
 * @property {string} time
 * @property {string} kind
 * @property {string} [session]
 * @property {string} [command]
 * @property {number} [undoes]
 * @property {boolean} [undone]
 * @property {ChangedPath[] | null} paths
 * @property {number} count
 * @property {string} [diff]
 * @property {string[]} [notices]
 */

/**
 * @typedef {object} Job
 * @property {string} id
 * @property {string} backend
 * @property {string} session
 * @property {string} [workspace]
 * @property {string} command
 * @property {number} [cut]
 * @property {string} started
 * @property {string} [ended]
 * @property {string} state
 * @property {number | null} exit_code
 * @property {boolean} [tty]
 */

/**
 * @typedef {object} Access
 * @property {string} backend
 * @property {string} files
 * @property {string[] | null} read
 * @property {string[] | null} write
 * @property {string[] | null} tools
 * @property {string[] | null} hidden
 * @property {string} network
 * @property {string[] | null} hosts
 * @property {string[] | null} credentials
 * @property {boolean} [recorded]
 * @property {Access} [next]
 */

/**
 * @typedef {object} Status
 * @property {string} backend
 * @property {string} backend_origin
 * @property {boolean} pinned
 * @property {string} confinement_text
 * @property {string} approval
 * @property {string} [checkpoints]
 * @property {string} [limits]
 * @property {string} [workspace]
 * @property {string[] | null} [warnings]
 * @property {Problem | null} problem
 */

/**
 * @typedef {object} Backend
 * @property {string} name
 * @property {string} description
 * @property {string} [version]
 * @property {string} origin
 * @property {boolean} managed
 * @property {boolean} selected
 * @property {boolean} enabled
 * @property {{state: string, problem?: Problem}} health
 */

/**
 * @typedef {object} Audit
 * @property {string} sha256
 * @property {{id: string, trusted: boolean} | null} signer
 * @property {{skip_container_guards: boolean}} effective_flags
 * @property {Capabilities} capabilities
 * @property {string[]} receives
 * @property {string[]} replies
 * @property {string[]} can
 * @property {string[]} setup
 * @property {string} source
 * @property {{severity: string, message: string}[]} findings
 */

/**
 * @typedef {object} Capabilities
 * @property {Origin[]} [http]
 * @property {Origin[]} [websocket]
 * @property {object} [confined]
 * @property {{command_lines: Record<string, string>}} [process]
 */

export {};
