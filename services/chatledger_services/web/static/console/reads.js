// Who read what.
import { go } from "../lib/address.js";
import { number } from "../lib/format.js";
import { submitting } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";
import { usePages } from "../lib/tasks.js";
import { Button, Empty, Loaded, More } from "../lib/widgets.js";
import { ConversationLink, Filter, instant, stamp } from "./parts.js";
import { Table } from "./table.js";

const MOST_NAMED = 3;

export function Reads({ api, address }) {
  const { conversation, user, actor, since, until } = address;
  const query = { conversation, user, actor, since: instant(since), until: instant(until) };
  const field = (name, label, type) => html`
    <${Filter} address=${address} name=${name} label=${label} type=${type} />
  `;
  return html`
    <form
      class="filters"
      role="search"
      onSubmit=${submitting((all) => go({ view: "reads", ...all }))}
    >
      ${field("conversation", t("Conversation"))}${field("user", t("User"))}
      ${field("actor", t("Reader"))}${field("since", t("From"), "datetime-local")}
      ${field("until", t("Until"), "datetime-local")}
      <${Button} type="submit" kind="primary">${t("Search")}<//>
    </form>
    <${Found} key=${JSON.stringify(query)} api=${api} query=${query} />
  `;
}

function Found({ api, query }) {
  const reads = usePages(api, "/api/reads", query);
  const columns = [
    [t("What was read"), (read) => (read.range ? rangeOf(read.range) : named(read.conversations))],
    [
      t("Reader"),
      ({ actor, credential }) => html`
        ${actor}
        <small>${credential}</small>
      `,
    ],
    [
      t("Action"),
      ({ action, via }) => html`
        ${actions()[action]}
        <small>${via}</small>
      `,
    ],
    [t("Time"), ({ time }) => stamp(time)],
  ];
  return html`
    <${Loaded} of=${reads}>
      ${({ items }) =>
        items.length
          ? html`
              <${Table} columns=${columns} items=${items} />
              <${More} of=${reads} />
            `
          : html`
              <${Empty} icon="user" title=${t("No reads found")}>
                ${t("Each read of other people's text by an admin, auditor or analyst is recorded.")}
              <//>
            `}
    <//>
  `;
}

const actions = () => ({
  listed: t("Listed"),
  searched: t("Searched"),
  opened: t("Opened"),
  exported: t("Exported"),
  followed: t("Followed"),
  read: t("Read"),
});

const rangeOf = (range) =>
  Object.entries(range)
    .map(([name, value]) => `${name}: ${value}`)
    .join(", ") || t("The whole ledger");

/** An erased conversation has only its key. */
function named(conversations) {
  const one = ({ id, key }) => html`
    <div class="clip">
      ${
        id
          ? html`
              <${ConversationLink} id=${id} />
            `
          : key
      }
    </div>
  `;
  const rest = conversations.slice(MOST_NAMED);
  return html`
    ${conversations.slice(0, MOST_NAMED).map(one)}
    ${
      rest.length > 0 &&
      html`
        <details>
          <summary>${t("and {count} more", { count: number(rest.length) })}</summary>
          ${rest.map(one)}
        </details>
      `
    }
  `;
}
