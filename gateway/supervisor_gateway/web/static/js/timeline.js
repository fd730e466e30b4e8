// Folds a session's log into attempts. Within one, what the agent says is kept apart from what the supervisor saw.

export class Timeline {
  #turns = new Map();
  /** The latest of the agent's own words. @type {{attemptId: string, value: string} | null} */
  saying = null;
  // How the job stands, if the session is a job's.
  job = null;

  /**
   * Oldest first, each `{attempt, number, inputs, steps}`. Only the agent's own attempts have a number.
   * A step is `{said, seen}`: some words, and what followed them.
   */
  get turns() {
    let count = 0;
    const numbered = (turn) => ({ ...turn, number: turn.attempt.is_own_command ? null : ++count });
    return [...this.#turns.values()].filter((turn) => turn.attempt).map(numbered);
  }

  add(entry) {
    if (!this.#turns.has(entry.attempt_id)) {
      this.#turns.set(entry.attempt_id, { attempt: null, inputs: [], steps: [], byId: new Map(), last: null });
    }
    const turn = this.#turns.get(entry.attempt_id);
    if (entry.attempt) turn.attempt = entry.attempt;
    else if (entry.input) turn.inputs.push(entry.input);
    else if (entry.text) this.saying = speak(turn, "text", entry);
    else if (entry.reasoning) speak(turn, "reasoning", entry);
    else if (entry.diagnostic) speak(turn, "diagnostic", entry);
    else if (entry.claim) note(turn, "said", "claim", entry.claim.call_id, entry);
    else if (entry.effect) note(turn, "seen", "effect", entry.effect.effect_id, entry);
    else if (entry.approval) note(turn, "seen", "approval", entry.approval.approval_id, entry);
    else if (entry.delegation) note(turn, "seen", "delegation", entry.delegation.delegation_id, entry);
    else if (entry.notice) note(turn, "seen", "notice", entry.cursor, entry);
    else if (entry.job) this.job = entry.job;
  }
}

/** Words arrive in pieces. */
function speak(turn, kind, entry) {
  if (turn.last?.kind !== kind) return note(turn, "said", kind, entry.cursor, entry);
  turn.last.value += kind === "diagnostic" ? `\n${entry[kind]}` : entry[kind];
  return turn.last;
}

/** A later entry about the same thing takes the earlier one's place. */
function note(turn, side, kind, id, entry) {
  const key = `${kind} ${id}`;
  if (!turn.byId.has(key)) {
    const step = turn.steps.at(-1);
    if (!step || (side === "said" && step.seen.length)) turn.steps.push({ said: [], seen: [] });
    turn.last = { key, kind, attemptId: entry.attempt_id };
    turn.byId.set(key, turn.last);
    turn.steps.at(-1)[side].push(turn.last);
  }
  return Object.assign(turn.byId.get(key), { value: entry[kind] });
}
