// Numbers, times and commands as a person reads them.

const UNITS = [["d", 86400], ["h", 3600], ["m", 60]];
const CLOCK = new Intl.DateTimeFormat([], { timeStyle: "medium", hourCycle: "h23" });
const MINUTE = new Intl.DateTimeFormat([], { timeStyle: "short", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat([], { month: "short", day: "numeric" });
const SHOWN_CHARS = 20_000;
const DEFAULT_PORT = "17920";
// Colours, cursor movements and titles, which a test runner writes for a terminal.
const TERMINAL_CODES = /\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|\x1b[()][A-Z0-9]/g;
const OUR_PROGRAM = /^(\w+=\w+ )*(agent-supervisor|agent-dispatch|switchboard)(?= )/;

/** In its largest unit only, so that a calm board holds still. */
export function age(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? ["s", 1];
  return `${Math.floor(Math.max(seconds, 0) / size)}${unit}`;
}

export function clock(ms) {
  const isToday = new Date(ms).toDateString() === new Date().toDateString();
  return isToday ? CLOCK.format(ms) : `${DAY.format(ms)} ${MINUTE.format(ms)}`;
}

export const count = (number, noun) => `${number.toLocaleString()} ${noun}${number === 1 ? "" : "s"}`;

export const spoken = (status) => status.replaceAll("_", " ");

/** A session's lane and its children's have the task's name in them already. */
export function place(task, lane) {
  if (!lane) return task;
  return lane === task || lane.startsWith(`${task}.`) ? lane : `${task} / ${lane}`;
}

export const joined = (...parts) => parts.filter(Boolean).join(" · ");

export function dollars(microusd) {
  const amount = microusd / 1e6;
  return amount < 0.005 ? "<$0.01" : `$${amount.toFixed(2)}`;
}

export function usage({ input_tokens, output_tokens, cost_microusd, estimated_microusd }) {
  const tokens = input_tokens + output_tokens;
  const cost = `${estimated_microusd ? "~" : ""}${dollars(cost_microusd)}`;
  return joined(tokens && count(tokens, "token"), cost_microusd && cost);
}

/** Its start and its end. One argument can be megabytes long. */
export function clipped(text) {
  if (text.length <= SHOWN_CHARS) return text;
  const note = `[${count(text.length - SHOWN_CHARS, "character")} not shown]`;
  return `${text.slice(0, SHOWN_CHARS / 2)}\n${note}\n${text.slice(-SHOWN_CHARS / 2)}`;
}

/** What a program printed, as a terminal would leave it: with no codes, and only the last state of a progress bar. */
export function printed(text) {
  const lines = text.replace(TERMINAL_CODES, "").split("\n");
  return lines.map((line) => line.split("\r").findLast(Boolean) ?? "").join("\n");
}

export function shellLine(...words) {
  return words.map((word) => (/^[\w./=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`)).join(" ");
}

let stateFlag = "";

/** Null for the default one, which needs no flag. */
export function setStateFile(path) {
  stateFlag = path ? ` ${shellLine("--state", path)}` : "";
}

/** A command of ours, made to act on this page's state file from any shell. The CLI's is `on_state_file`. */
export const onStateFile = (line) => line.replace(OUR_PROGRAM, (start) => start + stateFlag);

/** A `switchboard` command that is about this page's server. */
export const serverLine = (...words) =>
  shellLine("switchboard", ...words, ...(location.port === DEFAULT_PORT ? [] : ["--port", location.port || "80"]));
