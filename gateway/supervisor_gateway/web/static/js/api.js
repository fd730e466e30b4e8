// Requests to the server, and the token that goes with them.

const PATIENCE_S = 15;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** Throws `Refusal` if the server said no, and anything else if it could not be heard. */
export async function get(route, params = {}, signal = undefined) {
  const token = localStorage.getItem("token");
  try {
    return await request(route, params, token, signal);
  } catch (error) {
    if (error.status !== 401 || token === null) throw error;
    // It was another state file's, or has been revoked. Most routes answer without one.
    if (localStorage.getItem("token") === token) localStorage.removeItem("token");
    return get(route, params, signal);
  }
}

/** A spent ticket is no cause to stop: the board needs no token, and what does need it says how to get one. */
export async function redeem(ticket) {
  const answer = await request("token", {}, ticket).catch(() => null);
  if (answer) localStorage.setItem("token", answer.token);
}

async function request(route, params, bearer, signal) {
  // A server that has frozen closes no connection.
  const deadline = AbortSignal.timeout((PATIENCE_S + (params.timeout ?? 0)) * 1000);
  const response = await fetch(`v1/${route}?${new URLSearchParams(params)}`, {
    headers: bearer === null ? {} : { Authorization: `Bearer ${bearer}` },
    signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
  });
  const body = await response.json();
  if (!response.ok) throw new Refusal(response.status, body.error);
  return body;
}
