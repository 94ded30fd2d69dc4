// Finding conversations. The search is kept in the address.
import { go } from "../lib/address.js";
import { number, time } from "../lib/format.js";
import { Check, Field, submitting } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { usePages } from "../lib/tasks.js";
import { Badge, Button, Empty, Loaded, More } from "../lib/widgets.js";
import { ConversationLink, Filter, instant, stamp } from "./parts.js";
import { chosenProject, ProjectField } from "./scope.js";
import { Table } from "./table.js";
import { purposeOf } from "./threads.js";

const OUTCOMES = { "": "Any", completed: "Completed", cancelled: "Cancelled", failed: "Failed" };

export const nameOf = (item) =>
  item.title || item.preview || (item.parent ? purposeOf(item) : t("Untitled"));

export function Flags({ item }) {
  const flags = [
    [item.parent, item.preview ? `${t("Thread")}: ${purposeOf(item)}` : t("Thread")],
    [item.damage, t("Damaged"), "bad"],
    [item.open_turns, t("Answering"), "good"],
    [item.held, t("On hold"), "warn"],
    [item.removed, t("Removed by its user")],
    [item.closed, t("Closed")],
  ];
  const badge = ([, label, tone]) => html`
    <${Badge} tone=${tone}>${label}<//>
  `;
  return flags.filter(([shown]) => shown).map(badge);
}

/** A conversation's id in its parts, or nothing if the text is not one. */
export const partsOf = (id) =>
  /^(?<user>.+):(?<project>[\w-]{1,64}):(?<session>[^:]+)$/.exec(id)?.groups;

export function Search({ api, may, address }) {
  const { user, outcome, since, until, threads } = address;
  const text = address.text?.trim();
  const project = chosenProject(may, address);
  const period = { since: instant(since), until: instant(until) };
  const scope = { user, project, ...period, threads: threads && true };
  const [attempt, setAttempt] = useState(0);
  const search = (values) => {
    go({ view: "conversations", ...values });
    setAttempt(attempt + 1);
  };
  const field = (name, label, rest) => html`
    <${Filter} address=${address} name=${name} label=${label} ...${rest} />
  `;
  const local = { type: "datetime-local" };
  const placeholder = t("Words, a phrase in quotes, or a conversation's id");
  const key = JSON.stringify([address, attempt]); // No old result stays under a new filter.
  return html`
    <form class="filters" role="search" onSubmit=${submitting(search)}>
      ${field("text", t("Text"), { type: "search", placeholder })}${field("user", t("User"))}
      <${ProjectField} api=${api} may=${may} project=${project} />
      <${Field} as="select" key=${outcome} name="outcome" label=${t("Outcome")}>
        ${Object.entries(OUTCOMES).map(
          ([value, label]) => html`
            <option value=${value} defaultSelected=${value === outcome}>${t(label)}</option>
          `,
        )}
      <//>
      ${field("since", t("From"), local)}${field("until", t("Until"), local)}
      <${Check}
        key=${`threads ${threads}`}
        name="threads"
        label=${t("List threads too")}
        defaultChecked=${threads}
      />
      <${Button} type="submit" kind="primary">${t("Search")}<//>
    </form>
    ${
      partsOf(text) &&
      html`
        <${ConversationLink} id=${text}>${t("Open the conversation {id}", { id: text })}<//>
      `
    }
    ${
      text &&
      !outcome &&
      html`
        <${Hits} key=${`hits ${key}`} api=${api} query=${{ ...scope, q: text, limit: 10 }} />
      `
    }
    <${Conversations} key=${key} api=${api} query=${partsOf(text) ?? { ...scope, text, outcome }} />
  `;
}

function Conversations({ api, query }) {
  const found = usePages(api, "/api/conversations", query);
  const columns = [
    [
      t("Conversation"),
      (item) => html`
        <div class="row">
          <${ConversationLink} id=${item.id}>${nameOf(item)}<//>
          <${Flags} item=${item} />
        </div>
      `,
    ],
    [
      t("User"),
      (item) => html`
        <div class="clip" title=${item.user}>${item.user}</div>
      `,
    ],
    [t("Project"), (item) => item.project],
    [t("Messages"), (item) => number(item.message_count)],
    [t("Last message"), (item) => time(item.updated_at)],
  ];
  return html`
    <${Loaded} of=${found}>
      ${({ items }) =>
        items.length
          ? html`
              <${Table} columns=${columns} items=${items} />
              <${More} of=${found} />
            `
          : !query.session &&
            html`
              <${Empty} icon="chat" title=${t("No conversations found")}>
                ${t("Widen the search, or start one on a project's chat page.")}
              <//>
            `}
    <//>
  `;
}

/** The messages that match. Each opens its conversation at the event that wrote it. */
function Hits({ api, query }) {
  const found = usePages(api, "/api/search", query);
  const hit = ({ conversation, parent, version, title, role, created_at: when, ...match }) => {
    const place = parent ? t("Thread") : match.message_id < 0 && t("Side call");
    return html`
      <li>
        <${ConversationLink} id=${conversation} at=${version}>${title ?? parent ?? conversation}<//>
        <p class="plain" dir="auto">${highlighted(match)}</p>
        <small>${[place, role, stamp(when)].filter(Boolean).join(" · ")}</small>
      </li>
    `;
  };
  if (found.error?.code === "invalid_input") return null; // The list has said why.
  return html`
    <${Loaded} of=${found}>
      ${({ items }) =>
        items.length > 0 &&
        html`
          <ul class="hits card" aria-label=${t("Matching messages")}>
            ${items.map(hit)}
          </ul>
          <${More} of=${found} />
        `}
    <//>
  `;
}

/** Highlights count code points. */
function highlighted({ snippet, highlights }) {
  const points = Array.from(snippet);
  const edges = [0, ...highlights.flat()];
  return edges.map((start, index) => {
    const text = points.slice(start, edges[index + 1]).join("");
    return index % 2
      ? html`
          <mark>${text}</mark>
        `
      : text;
  });
}
