// Agent Supervisor's plugin for OpenCode. It decides nothing: it tells `agent-supervisor hook` and does as that says.
import { spawn } from "node:child_process"

const SUPERVISOR = ["agent-supervisor"]
const NUDGE_MARK = "[Supervisor]"
const RECENT_MESSAGES = 200
const COMMANDS = {
  supervisor: "Show the supervisor's status, or switch it: on, off, shadow",
  "supervisor:goal": "Set, show or clear a goal that must be met before stopping",
  "supervisor:retry": "Set how often this session may be sent back, 1 to 100",
  "supervisor:train": "Learn from your own sessions",
}
const RELAY =
  "Show the user the supervisor's output, as it is. If it shows an active goal that was just set, then work towards that."
// Each tool's command, description, and what its one argument is.
const TOOLS = {
  supervisor: ["supervisor", "Show the supervisor's status and latest verdicts."],
  set_supervisor: ["supervisor", "Switch the supervisor for this session, if the user asks.", "mode", "on, off or shadow"],
  supervisor_goal: ["supervisor:goal", "Set or show the goal, if the user asks.", "condition", "The goal, `clear`, or empty"],
  supervisor_retry: ["supervisor:retry", "Set the budget of nudges, if the user asks.", "budget", "From 1 to 100"],
  supervisor_train: ["supervisor:train", "Learn from the user's sessions.", "options", "Such as --dry-run, or empty"],
}

// Resolves to {} on any fault, so that the agent stops as if we were not there.
const hook = (input) =>
  new Promise((resolve) => {
    const child = spawn(SUPERVISOR[0], [...SUPERVISOR.slice(1), "hook", "opencode"], { stdio: ["pipe", "pipe", "ignore"] })
    const output = []
    child.stdout.on("data", (data) => output.push(data))
    child.stdin.on("error", () => {})
    child.on("error", () => resolve({}))
    child.on("close", () => {
      try {
        resolve(JSON.parse(Buffer.concat(output).toString()))
      } catch {
        resolve({})
      }
    })
    child.stdin.end(JSON.stringify(input))
  })

const textOf = (parts) =>
  parts
    .filter((part) => part.type === "text" && !part.synthetic)
    .map((part) => part.text.toWellFormed())
    .join("\n\n")
    .trim()
const toolsOf = (messages) => messages.flatMap((message) => message.parts.filter((part) => part.type === "tool"))

function describeStop(messages) {
  const said = messages.filter((message) => message.info.role === "user" && textOf(message.parts))
  const requests = said.filter((message) => !textOf(message.parts).startsWith(NUDGE_MARK))
  const request = requests.at(-1)
  const tools = toolsOf(messages.slice(messages.indexOf(request) + 1))
  return {
    request: request ? textOf(request.parts) : "",
    request_id: request?.info.id ?? "",
    earlier_requests: requests.slice(-5, -1).map((message) => textOf(message.parts)),
    final_message: textOf(messages.at(-1).parts),
    tools_used: tools.map((part) => part.tool),
    tool_calls_since_nudge: said.at(-1) === request ? 0 : toolsOf(messages.slice(messages.indexOf(said.at(-1)))).length,
    plan_mode: messages.at(-1).info.agent === "plan",
    interrupted: tools.some((part) => /user rejected permission/.test(part.state.error ?? "")),
  }
}

export const AgentSupervisor = async ({ client, directory }) => {
  // An ACP client has had its answer by the time that a nudge would run.
  if (process.env.OPENCODE_CLIENT === "acp") return {}
  // Shared, in case this file is installed for both the user and the project.
  const judged = (globalThis.agentSupervisorJudged ??= new Map())

  const command = async (session_id, command_name, command_args, by_agent) => {
    const input = { hook_event_name: "command", session_id, cwd: directory, command_name, command_args, by_agent }
    return (await hook(input)).hookSpecificOutput?.additionalContext ?? "The supervisor did not answer."
  }

  const onIdle = async (id) => {
    const path = { id }
    const latest = async (limit) => (await client.session.messages({ path, query: { limit } })).data ?? []
    const messages = await latest(RECENT_MESSAGES)
    const last = messages.at(-1)?.info
    // After an abort or an error there is no `finish`, and at first no `error` either.
    if (last?.role !== "assistant" || last.error || last.finish !== "stop" || judged.get(id) === last.id) return
    judged.set(id, last.id)
    if ((await client.session.get({ path })).data.parentID) return
    const { decision, reason, verdict_id } = await hook({ session_id: id, directory, ...describeStop(messages) })
    if (decision !== "block") return
    const model = { providerID: last.providerID, modelID: last.modelID }
    const body = { agent: last.agent, model, parts: [{ type: "text", text: reason }] }
    const userHasSpoken = (await latest(1)).at(-1)?.info.id !== last.id
    if (userHasSpoken || (await client.session.promptAsync({ path, body }).catch((error) => ({ error }))).error) {
      await hook({ hook_event_name: "undelivered", verdict_id })
    }
  }

  const tool = ([name, description, argument, about]) => ({
    description,
    args: argument ? { [argument]: { type: "string", description: about } } : {},
    execute: (args, context) => command(context.sessionID, name, String(args[argument] ?? ""), true),
  })

  return {
    tool: Object.fromEntries(Object.entries(TOOLS).map(([name, spec]) => [name, tool(spec)])),
    config: async (config) => {
      config.command ??= {}
      // $ARGUMENTS is left out: a template would run any !`...` in them.
      for (const [name, description] of Object.entries(COMMANDS)) config.command[name] = { description, template: RELAY }
    },
    "command.execute.before": async (input, output) => {
      if (!Object.hasOwn(COMMANDS, input.command)) return
      output.parts.push({ type: "text", text: await command(input.sessionID, input.command, input.arguments, false) })
    },
    "shell.env": async (input, output) => {
      if (input.sessionID) output.env.OPENCODE_SESSION_ID = input.sessionID
    },
    event: async ({ event }) => {
      if (event.type === "session.idle") await onIdle(event.properties.sessionID).catch(() => {})
    },
  }
}
