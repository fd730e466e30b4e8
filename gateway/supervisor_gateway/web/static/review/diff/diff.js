// @ts-check
// One commit's diff, as far as it has been loaded. The patches come first, and colour follows for what is near the screen.

import { Refusal, failureOf, get, pause } from "../api.js";
import { redraw } from "../state.js";
import { parsePatch, withContext } from "./patch.js";

const ROLES = ["code", "configuration", "test"];
// Lines are drawn, and skipped while off screen, this many at a time.
const CHUNK_ROWS = 50;
const LONGEST_CHUNK_ROWS = 1000;
// The paths go in a request's address, which has a limit.
const BATCH_CHARS = 1500;
const RETRY_MS = 1000;

export class ChangedFile {
  /** @type {Sources | null} */
  sources = null;
  /** What has been asked of the server. */
  asked = { patch: false, sources: false };
  fault = "";
  /** @type {Set<number>} */
  #revealed = new Set();
  /** @type {(Line | Gap)[][] | null} */
  #chunks = null;
  /** @type {object[]} */
  #slots = [];

  /** @param {FileDiff} facts */
  constructor(facts) {
    this.facts = facts;
    this.hunks = parsePatch(facts.patch);
  }

  /** The same arrays until something changes, so that their views can be kept. */
  get chunks() {
    this.#chunks ??= inChunks(withContext(this.hunks, this.sources?.new ?? null, this.#revealed));
    return this.#chunks;
  }

  /**
   * What a chunk's view is kept under. It outlasts the chunk, whose old view can then stand in for the next.
   * @param {number} position
   */
  slotOf(position) {
    return (this.#slots[position] ??= {});
  }

  /** @param {FileDiff} facts */
  takePatch(facts) {
    this.facts = facts;
    this.hunks = parsePatch(facts.patch);
    this.#chunks = null;
  }

  /** @param {Sources} sources */
  takeSources(sources) {
    this.sources = sources;
    this.#chunks = null;
  }

  /**
   * Shows these unchanged lines too, once the file's source is here.
   * @param {number} from
   * @param {number} to
   */
  reveal(from, to) {
    for (let number = from; number <= to; number++) this.#revealed.add(number);
    this.#chunks = null;
  }

  /** @param {Side} side @param {number} number */
  lineAt(side, number) {
    for (const chunk of this.chunks) {
      for (const row of chunk) if ("sign" in row && row[side] === number) return row;
    }
    return null;
  }
}

/**
 * Removed lines and those that replace them stay in one chunk where they can, to be shown side by side.
 * @param {(Line | Gap)[]} rows
 */
function inChunks(rows) {
  /** @type {(Line | Gap)[][]} */
  const chunks = [];
  let hasRemoved = false;
  for (const row of rows) {
    const isChange = "sign" in row && row.sign !== " ";
    const last = chunks.at(-1);
    const room = isChange && hasRemoved ? LONGEST_CHUNK_ROWS : CHUNK_ROWS;
    if (!last || last.length >= room) chunks.push([row]);
    else last.push(row);
    hasRemoved = isChange && (hasRemoved || row.sign === "-");
  }
  return chunks;
}

export class Diff {
  /** Code first, and tests last. Null until they have come. @type {ChangedFile[] | null} */
  files = null;
  /** @type {Omit<DiffAnswer, "files"> | null} */
  summary = null;
  fault = "";

  /** @param {Job} job @param {string} since */
  constructor(job, since) {
    this.jobId = job.job_id;
    this.commit = job.git.commit;
    this.tree = job.tree;
    this.since = since;
    this.loaded = this.#load();
  }

  async #load() {
    try {
      /** @type {DiffAnswer} */
      const { files, ...summary } = await this.#get("diff", []);
      const inOrder = files.toSorted((a, b) => ROLES.indexOf(a.role) - ROLES.indexOf(b.role));
      this.files = inOrder.map((facts) => new ChangedFile(facts));
      this.summary = summary;
    } catch (error) {
      this.fault = failureOf(error).error;
    }
    redraw();
  }

  /** These have come near the screen. @param {ChangedFile[]} files */
  async approach(files) {
    await this.unfold(files.filter((file) => file.facts.fold === "deferred"));
    await this.#colour(files);
  }

  /** @param {ChangedFile[]} files */
  async unfold(files) {
    await this.#inBatches(files, "patch", async (batch) => {
      /** @type {DiffAnswer} */
      const answer = await this.#get("diff", batch);
      answer.files.forEach((facts, position) => batch[position].takePatch(facts));
    });
    // One answer may not have had room for them all.
    const left = files.filter((file) => file.facts.fold === "deferred" && !file.fault && !file.asked.patch);
    if (left.length > 0) await this.unfold(left);
    await this.#colour(files);
  }

  /** @param {ChangedFile[]} files */
  #colour(files) {
    const plain = files.filter((file) => file.hunks.length > 0 && !file.sources);
    return this.#inBatches(plain, "sources", async (batch) => {
      /** @type {Sources[]} */
      const answer = await this.#get("sources", batch);
      answer.forEach((sources, position) => batch[position].takeSources(sources));
    });
  }

  /**
   * @param {ChangedFile[]} files
   * @param {"patch" | "sources"} what
   * @param {(batch: ChangedFile[]) => Promise<void>} load
   */
  async #inBatches(files, what, load) {
    const waiting = files.filter((file) => !file.asked[what]);
    for (const file of waiting) file.asked[what] = true;
    while (waiting.length > 0) {
      let chars = 0;
      const tooMany = waiting.findIndex((file) => (chars += encodeURIComponent(file.facts.path).length) > BATCH_CHARS);
      const batch = waiting.splice(0, tooMany < 0 ? waiting.length : Math.max(tooMany, 1));
      redraw();
      // A file with no colour can still be read.
      const fault = await load(batch).then(
        () => "",
        (error) => (what === "patch" ? failureOf(error).error : ""),
      );
      for (const file of batch) {
        file.asked[what] = false;
        file.fault = fault;
      }
      redraw();
    }
  }

  /**
   * Waits out a lost server.
   * @param {string} route
   * @param {ChangedFile[]} files
   */
  async #get(route, files) {
    const params = { commit: this.commit, since: this.since || null, path: files.map((file) => file.facts.path) };
    for (;;) {
      try {
        return await get(`jobs/${this.jobId}/${route}`, params);
      } catch (error) {
        if (error instanceof Refusal) throw error;
        await pause(RETRY_MS);
      }
    }
  }
}
