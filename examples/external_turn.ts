// A gateway in another language calls the model itself, and chatledger records the turn.
//
// OPENAI_BASE_URL=... OPENAI_API_KEY=... CHATLEDGER_MODEL=... \
//   KEY=$(cat .chatledger/app.key) npx tsx examples/external_turn.ts ada:shop:first "Hello"

const {
  CHATLEDGER_URL = "http://127.0.0.1:8000",
  KEY,
  CHATLEDGER_MODEL,
  OPENAI_BASE_URL = "https://api.openai.com/v1",
  OPENAI_API_KEY = "none",
} = process.env;

type Turn = { turn_id: string; messages: object[]; lease_seconds: number };
type Chunk = { choices?: { delta?: { content?: string } }[]; error?: { message: string } };

class Refused extends Error {
  constructor(readonly status: number, body: string) {
    super(`${status} ${body}`);
  }
}

async function post(url: string, key: string | undefined, body: object, signal?: AbortSignal) {
  const headers = { Authorization: `Bearer ${key}`, "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Refused(response.status, await response.text());
  return response;
}

async function record(path: string, body: object = {}) {
  const url = `${CHATLEDGER_URL}/api/conversations/${path}`;
  const response = await post(url, KEY, body);
  return response.status === 204 ? null : response.json();
}

async function* callModel(request: object, signal: AbortSignal): AsyncGenerator<Chunk> {
  const response = await post(`${OPENAI_BASE_URL}/chat/completions`, OPENAI_API_KEY, request, signal);
  let rest = "";
  let finished = false;
  for await (const text of response.body!.pipeThrough(new TextDecoderStream())) {
    const lines = (rest + text).split("\n");
    rest = lines.pop()!;
    for (const line of lines.filter((each) => each.startsWith("data:"))) {
      if (line.slice(5).trim() === "[DONE]") return;
      const chunk = JSON.parse(line.slice(5));
      if (chunk.error) throw new Error(chunk.error.message);
      finished ||= Boolean(chunk.choices?.[0]?.finish_reason);
      yield chunk;
    }
  }
  if (!finished) throw new Error("the model's stream ended early");
}

async function answer(conversation: string, content: string, show: (text: string) => void) {
  const turns = `${encodeURIComponent(conversation)}/turns`;
  const turn: Turn = await record(turns, { content, external: true });
  const path = `${turns}/${turn.turn_id}`;

  // Heartbeats keep the turn alive while the model is silent, and are how a cancel reaches us then.
  const model = new AbortController();
  const ended = (error: unknown) => error instanceof Refused && error.status === 409;
  const beat = () => record(`${path}/heartbeat`).catch((e) => ended(e) && model.abort(e));
  const heartbeats = setInterval(beat, (turn.lease_seconds * 1000) / 3);
  try {
    const request = { model: CHATLEDGER_MODEL, messages: turn.messages, stream: true };
    await record(`${path}/request`, request);
    let seq = 0;
    for await (const chunk of callModel(request, model.signal)) {
      await record(`${path}/deltas`, { seq: seq++, chunk }); // Durable first, then visible.
      show(chunk.choices?.[0]?.delta?.content ?? "");
    }
    return (await record(`${path}/end`)).status;
  } catch (error) {
    try {
      return (await record(`${path}/end`, { status: "failed", error: String(error) })).status;
    } catch (refusal) {
      if (ended(refusal)) return "stopped"; // Someone else has ended the turn.
      throw refusal;
    }
  } finally {
    clearInterval(heartbeats);
    model.abort();
  }
}

const [conversation, question] = process.argv.slice(2);
answer(conversation, question, (text) => process.stdout.write(text)).then((status) => {
  console.log(`\n[${status}]`);
  process.exitCode = status === "failed" ? 1 : 0;
});
