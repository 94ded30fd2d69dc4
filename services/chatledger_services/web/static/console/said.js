// One message as an auditor reads it: its words, and its calls, results and boilerplate.
// The server says which pieces a message has, and which of them may be folded.
import { isAttachment } from "../lib/attachment.js";
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { isSpoken, Message, textOf } from "../lib/message.js";
import { html, useState } from "../lib/preact.js";

const CAPTIONS = {
  instructions: "Instructions",
  boilerplate: "Boilerplate",
  context: "Retrieved context",
  prompt: "Prompt",
  calls: "Calls {name}",
  result: "Result",
  from: "From {name}",
  item: "Data: {name}",
  part: "Data: {name}",
  refuses: "Refusal",
};
const FIXED_WIDTH = ["calls", "result", "item"];

export const isInstruction = ({ role }) => role === "system" || role === "developer";

const captionOf = (piece) => t(CAPTIONS[piece.kind] ?? piece.kind, piece);

/** A message's own words, or else what it holds. */
export function gistOfMessage(message, pieces) {
  if (!pieces) return textOf(message);
  const words = pieces.filter(({ kind }) => !kind).map(({ text }) => text);
  return words.join(" ") || pieces.map(captionOf).join(", ");
}

/** `children` are its actions. */
export function Said({ api, message, pieces, children }) {
  const { role, content } = message;
  const attached = Array.isArray(content) ? content.filter(isAttachment) : [];
  const isTalk = role === "user" || role === "assistant";
  const wordsAre = isTalk ? "" : isInstruction(message) ? "instructions" : "result";
  const all = (pieces ?? [{ text: textOf(message) }])
    .map((piece) => ({ ...piece, kind: piece.kind || wordsAre }))
    .filter(({ kind, text }) => text || kind !== "part" || !attached.length);
  const words = all.filter(({ kind, text }) => !kind && text).map(({ text }) => ({ text }));
  const said = { ...message, refusal: null, content: [...attached, ...words] };
  const hasBubble =
    said.content.length > 0 || (pieces ? message.status !== "completed" : isSpoken(message));
  const others = all.filter(({ kind }) => kind);
  const step =
    others.length > 0 &&
    html`
      <div class="step">
        <div>${others.map(Piece)}</div>
        ${!hasBubble && children}
      </div>
    `;
  const bubble =
    hasBubble &&
    html`
      <${Message} api=${api} message=${said}>${children}<//>
    `;
  return role === "assistant" ? [bubble, step] : [step, bubble];
}

function Piece(piece) {
  const { kind, text, folded } = piece;
  const fixed = FIXED_WIDTH.includes(kind);
  return folded
    ? html`
        <${Fold} caption=${captionOf(piece)} text=${text} fixed=${fixed} />
      `
    : html`
        <div class="piece">
          <small><b>${captionOf(piece)}</b></small>
          <${Text} text=${text} fixed=${fixed} />
        </div>
      `;
}

const Text = ({ text, fixed }) => html`
  <p class="plain ${fixed ? "fixed" : ""}" dir="auto">${text}</p>
`;

/** One line that opens to `text`. Prose shows its first words there. */
export function Fold({ caption, text, fixed }) {
  const [open, setOpen] = useState(false);
  const size = t("{count} characters", { count: number(text.length) });
  const start = fixed || open ? [] : [text.slice(0, 120)];
  return html`
    <details class="piece" ontoggle=${({ target }) => setOpen(target.open)}>
      <summary><b>${caption}</b>${["", size, ...start].join(" · ")}</summary>
      ${
        open &&
        html`
          <${Text} text=${text} fixed=${fixed} />
        `
      }
    </details>
  `;
}
