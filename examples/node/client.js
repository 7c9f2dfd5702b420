// Tunes a noisy function through a zonat server:  npm install && node client.js 127.0.0.1:50051
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { homedir, hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const { ZONAT_SERVER, ZONAT_TOKEN, ZONAT_TLS_CA } = process.env;
const address = process.argv[2] ?? ZONAT_SERVER ?? "127.0.0.1:50051";
if (ZONAT_TOKEN && !ZONAT_TLS_CA && !address.startsWith("127.0.0.1:")) {
  throw new Error("a token leaves this machine only under TLS: set ZONAT_TLS_CA");
}

const proto = fileURLToPath(new URL("../../protos/zonat/v1/zonat.proto", import.meta.url));
const { zonat } = grpc.loadPackageDefinition(protoLoader.loadSync(proto, { arrays: true, longs: Number }));
const credentials = ZONAT_TLS_CA
  ? grpc.credentials.createSsl(readFileSync(ZONAT_TLS_CA))
  : grpc.credentials.createInsecure();
const client = new zonat.v1.ZonatService(address, credentials, { "grpc.enable_http_proxy": 0 });

// A server on this machine that was given no token makes one at each start, and leaves it here for its user.
const tokenFile = `${homedir()}/.zonat/${hostname()}-${address.replace(":", "-")}`;
const token = () => ZONAT_TOKEN || (existsSync(tokenFile) ? readFileSync(tokenFile, "utf8") : "");

// Every call is safe to repeat, so a server that restarts is only a delay.
async function call(method, request) {
  for (let tries = 1; ; tries++) {
    const [sent, metadata] = [token(), new grpc.Metadata()];
    if (sent) metadata.set("authorization", `Bearer ${sent}`);
    try {
      return await promisify(client[method]).call(client, request, metadata);
    } catch (error) {
      const restarting = [grpc.status.UNAVAILABLE, grpc.status.CANCELLED].includes(error.code) || sent !== token();
      if (!restarting || tries === 30) throw error;
      await sleep(1000);
    }
  }
}

const numbers = ({ fields }) => Object.fromEntries(Object.entries(fields).map(([name, v]) => [name, v.numberValue]));

// Stands for a simulator: the cost is least at x = 1, y = -2, with noise that follows from the seed.
function simulate({ x, y }, seed) {
  const cost = (x - 1) ** 2 + (y + 2) ** 2 + Math.sin(seed + 1000 * x * y);
  return { cost, load: x + y + Math.cos(seed) };
}

const study = "node-demo";
const real = { low: { numberValue: -5 }, high: { numberValue: 5 } };
const parameters = [{ name: "x", real }, { name: "y", real }];
await call("getRevision", {}); // fails on a server that is too old for outputs and constraints
await call("createStudy", { spec: { name: study, budget: 300, parameters, goalText: "minimize cost", constraints: ["load <= 2"] } });

for (;;) {
  const { trials, finished } = await call("ask", { study, count: 4, leaseSeconds: 60, requestId: randomUUID() });
  if (trials.length) {
    const results = trials.map(({ id, attempt, params, seed }) => ({ id, attempt, outputs: simulate(numbers(params), seed) }));
    const { note } = await call("tell", { study, results });
    if (note) console.error(note);
  } else if (finished) {
    break;
  } else {
    await sleep(200); // other workers' results are still to come
  }
}

const best = await call("getBest", { study, revision: 2 });
if (best.note) console.error(best.note);
const { value = 0, interval, feasibility } = best;
console.log(JSON.stringify({ params: numbers(best.params), value, interval, feasibility }));
client.close();
