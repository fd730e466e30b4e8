// Creates a session, streams one turn, and asks you about each approval.
// With a CHECK, the agent is sent back until that command passes.
// Usage: node client.js BASE_URL MODEL PROMPT [CHECK]
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const [baseUrl, model, prompt, check] = process.argv.slice(2);
if (!prompt) {
  console.error("Usage: node client.js BASE_URL MODEL PROMPT [CHECK]");
  process.exit(2);
}

const cli = (...args) => JSON.parse(execFileSync("agent-supervisor", [...args, "--json"]));
const { folder, files } = cli("protos");
const definitions = protoLoader.loadSync(files, { includeDirs: [folder], enums: String, oneofs: true });
const api = grpc.loadPackageDefinition(definitions).supervisor_proto.v1;

const { address } = cli("kernel", "start");
const sessions = new api.SessionService(address, grpc.credentials.createInsecure());
const approvals = new api.ApprovalService(address, grpc.credentials.createInsecure());
const stops = new api.StopService(address, grpc.credentials.createInsecure());
const call = (service, method, request) => promisify(service[method]).call(service, request);

// An agent's text is untrusted, so control characters are kept from the terminal.
const show = (text) => process.stdout.write(text.replace(/[^\P{Cc}\n\t]/gu, "\ufffd"));
const keyboard = createInterface({ input: process.stdin });
const answers = keyboard[Symbol.asyncIterator]();

// The kernel has none of your variables. Keys and PATH travel with each request.
const variables = Object.fromEntries(Object.entries(process.env).map(([name, value]) => [name, Buffer.from(value)]));
const environment = { variables };

try {
  const { session } = await call(sessions, "OpenSession", {
    name: `node-${randomUUID().slice(0, 8)}`,
    settings: { root: process.cwd(), engine: { baseUrl, model }, authority: "AUTHORITY_ASK" },
    environment,
  });
  if (check) await call(stops, "UpdateWatch", { requestId: randomUUID(), session: session.name, goal: { check } });
  const turn = sessions.RunTurn({ attemptId: randomUUID(), session: session.name, prompt, environment });
  for await (const { entries = [], verdict } of turn) {
    if (verdict) process.exitCode = verdict.judgement.goalMet ? 0 : 1;
    for (const { text, notice, approval, attempt } of entries) {
      if (text) show(text);
      if (notice) show(`${notice}\n`);
      if (approval?.status === "APPROVAL_STATUS_PENDING") {
        show(`\n${approval.summary}\nAllow once? [y/N] `);
        const allow = (await answers.next()).value === "y";
        await call(approvals, "AnswerApproval", { requestId: randomUUID(), approvalId: approval.approvalId, allow });
      }
      if (attempt?.endedMs) {
        show(`\n${session.name}: ${attempt.status} ${attempt.error ?? ""}\n`);
        process.exitCode = attempt.status === "ATTEMPT_STATUS_COMPLETED" ? 0 : 1;
      }
    }
  }
} catch (error) {
  console.error(error.details ?? error);
  process.exitCode = 1;
} finally {
  keyboard.close();
}
