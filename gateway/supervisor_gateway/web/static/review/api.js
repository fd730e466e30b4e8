// @ts-check
// Requests to the server, with the strongest token that this browser has.

const TOKENS = ["act-token", "token"];
const PATIENCE_S = 60;
const ASK_AGAIN_MS = 700;
const STILL_RUNNING = 202;
export const NO_TOKEN = 401;
const FORBIDDEN = 403;
const SERVER_FAULT = 500;

/** The server said no. Any other error means that it could not be heard. */
export class Refusal extends Error {
  /** @param {number} status @param {Failure} failure */
  constructor(status, failure) {
    super(failure.error);
    this.status = status;
    this.failure = failure;
  }

  /** False if the server failed, or never looked at the act. This try or an earlier one may then have been done. */
  get isFinal() {
    const wasNotAdmitted = [NO_TOKEN, FORBIDDEN].includes(this.status) || this.failure.way_out === "review";
    return this.status < SERVER_FAULT && !wasNotAdmitted;
  }
}

/** @param {unknown} error @returns {Failure} */
export const failureOf = (error) => (error instanceof Refusal ? error.failure : { error: "Lost the server." });

/** `crypto.randomUUID` is missing on plain HTTP away from loopback, which is how a phone may come. */
export function newId() {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** @param {number} ms */
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/**
 * @param {string} route
 * @param {Record<string, string | number | string[] | null | undefined>} [params]
 * @param {AbortSignal} [signal]
 */
export async function get(route, params = {}, signal = undefined) {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(params)) {
    for (const each of [value ?? []].flat()) query.append(name, String(each));
  }
  return (await sendWithToken(`${route}?${query}`, { signal })).body;
}

/**
 * Resolves when the act is done. A long one is asked after again and again, which its `request_id` makes safe.
 * @param {string} route
 * @param {{request_id: string}} body
 */
export async function post(route, body) {
  const headers = { "Content-Type": "application/json", Prefer: "respond-async" };
  for (;;) {
    const answer = await sendWithToken(route, { method: "POST", headers, body: JSON.stringify(body) });
    if (answer.status !== STILL_RUNNING) return answer.body;
    await pause(ASK_AGAIN_MS);
  }
}

/** Trades a link's ticket for its tokens. @param {string} ticket */
export async function redeem(ticket) {
  const { body } = await send("token", {}, ticket);
  if (body.watch_token) localStorage.setItem("act-token", body.token);
  localStorage.setItem("token", body.watch_token ?? body.token);
}

/** @param {string} target @param {RequestInit} options @returns {ReturnType<typeof send>} */
async function sendWithToken(target, options) {
  const name = TOKENS.find((each) => localStorage.getItem(each));
  const token = name ? localStorage.getItem(name) : null;
  try {
    return await send(target, options, token);
  } catch (error) {
    if (!name || !(error instanceof Refusal) || error.status !== NO_TOKEN) throw error;
    // It was revoked, or is another state file's.
    if (localStorage.getItem(name) === token) localStorage.removeItem(name);
    return sendWithToken(target, options);
  }
}

/** @param {string} target @param {RequestInit} options @param {string | null} bearer */
async function send(target, options, bearer) {
  // A server that has frozen closes no connection.
  const deadline = AbortSignal.timeout(PATIENCE_S * 1000);
  const response = await fetch(`v1/${target}`, {
    ...options,
    headers: { ...options.headers, ...(bearer ? { Authorization: `Bearer ${bearer}` } : {}) },
    signal: options.signal ? AbortSignal.any([options.signal, deadline]) : deadline,
  });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body);
  return { status: response.status, body };
}
