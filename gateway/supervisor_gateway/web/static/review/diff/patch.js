// @ts-check
// From a file's patch to the lines that are shown.

const HEADER = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@ ?(.*)/;
const WORD = /[\p{L}\p{N}_]+|./gsu;
// Two lines with less than this share in common are different lines, and not one that was edited.
const LEAST_IN_COMMON = 0.3;
const LONGEST_COMPARED = 1000;

/** @param {string} patch */
export function parsePatch(patch) {
  /** @type {Hunk[]} */
  const hunks = [];
  let [oldNumber, newNumber] = [0, 0];
  for (const text of patch.split("\n")) {
    const sign = text[0];
    const header = sign === "@" && HEADER.exec(text);
    const lines = hunks.at(-1)?.lines ?? [];
    if (header) {
      // An empty side is given by the line before it.
      oldNumber = Number(header[1]) + (header[2] === "0" ? 1 : 0);
      newNumber = Number(header[3]) + (header[4] === "0" ? 1 : 0);
      hunks.push({ heading: header[5], old: oldNumber, new: newNumber, lines: [] });
    } else if (sign === "\\") {
      lines[lines.length - 1].lacksNewline = true;
    } else if (sign === " " || sign === "+" || sign === "-") {
      lines.push({
        sign,
        old: sign === "+" ? 0 : oldNumber++,
        new: sign === "-" ? 0 : newNumber++,
        text: text.slice(1),
      });
    }
  }
  for (const hunk of hunks) {
    for (const [removed, added] of sideBySide(hunk.lines))
      if (removed && added && removed !== added) compare(removed, added);
  }
  return hunks;
}

/**
 * Each removed line beside the added one that takes its place. An unchanged line is on both sides.
 * @param {Line[]} lines
 */
export function sideBySide(lines) {
  /** @type {[Line | null, Line | null][]} */
  const pairs = [];
  let firstUnmatched = 0;
  for (const line of lines) {
    if (line.sign === "-") {
      pairs.push([line, null]);
    } else if (line.sign === "+" && firstUnmatched < pairs.length) {
      pairs[firstUnmatched++][1] = line;
    } else {
      firstUnmatched = pairs.push([line.sign === " " ? line : null, line]);
    }
  }
  return pairs;
}

/**
 * Notes the words between what the two begin with and what they end with.
 * @param {Line} removed
 * @param {Line} added
 */
function compare(removed, added) {
  const longest = Math.max(removed.text.length, added.text.length);
  if (longest > LONGEST_COMPARED) return;
  const [before, after] = [removed, added].map((line) => [...(line.text.match(WORD) ?? [])]);
  const start = sharedStart(before, after);
  const end = sharedStart(before.slice(start.length).reverse(), after.slice(start.length).reverse());
  const [head, tail] = [start.join(""), end.join("")];
  if ((head + tail).trim().length < LEAST_IN_COMMON * added.text.trim().length) return;
  for (const line of [removed, added]) line.changed = [head.length, line.text.length - tail.length];
}

/** @param {string[]} a @param {string[]} b */
function sharedStart(a, b) {
  const first = a.findIndex((word, position) => word !== b[position]);
  return first < 0 ? a : a.slice(0, first);
}

/**
 * The hunks, with those of the lines between them that have been asked for, and a gap for each run of the rest.
 * @param {Hunk[]} hunks
 * @param {Token[][] | null} source The new version whole, once it is known.
 * @param {Set<number>} revealed
 */
export function withContext(hunks, source, revealed) {
  /** @type {(Line | Gap)[]} */
  const rows = [];
  let [nextOld, nextNew] = [1, 1];

  /** @param {number} end @param {string} heading */
  function fillUpTo(end, heading) {
    /** @type {Gap | null} */
    let gap = null;
    for (; nextNew < end; nextNew++, nextOld++) {
      if (source && revealed.has(nextNew)) {
        rows.push({ sign: " ", old: nextOld, new: nextNew, text: textOf(source[nextNew - 1]) });
        gap = null;
      } else if (gap) {
        gap.to = nextNew;
      } else {
        gap = { from: nextNew, to: nextNew, heading: "" };
        rows.push(gap);
      }
    }
    if (gap) gap.heading = heading;
  }

  for (const hunk of hunks) {
    fillUpTo(hunk.new, hunk.heading);
    for (const line of hunk.lines) rows.push(line);
    nextOld = hunk.old + hunk.lines.filter((line) => line.old).length;
    nextNew = hunk.new + hunk.lines.filter((line) => line.new).length;
  }
  if (source) fillUpTo(source.length + 1, "");
  return rows;
}

/** @param {Token[]} tokens */
export const textOf = (tokens) => tokens.map(([, text]) => text).join("");
