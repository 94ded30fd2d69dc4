// Finding conversations. The search is kept in the address.
import { go, link } from "../lib/address.js";
import { number, time } from "../lib/format.js";
import { Field, submitting } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";
import { usePages } from "../lib/tasks.js";
import { Badge, Button, Empty, Loaded, More } from "../lib/widgets.js";
import { chosenProject, ProjectField } from "./scope.js";
import { Table } from "./table.js";

const OUTCOMES = { "": "Any", completed: "Completed", cancelled: "Cancelled", failed: "Failed" };

export const nameOf = (item) => item.title || item.preview || t("Untitled");

export const Flags = ({ item }) => html`
  ${
    item.open_turns > 0 &&
    html`
      <${Badge} tone="good">${t("Answering")}<//>
    `
  }
  ${
    item.held &&
    html`
      <${Badge} tone="warn">${t("On hold")}<//>
    `
  }
  ${
    item.closed &&
    html`
      <${Badge}>${t("Closed")}<//>
    `
  }
`;

export function Search({ api, may, address }) {
  const { text, user, outcome, since, until } = address;
  const project = chosenProject(may, address);
  const query = { text, user, project, outcome, since: instant(since), until: instant(until) };
  const found = usePages(api, "/api/conversations", query);
  const search = (values) => {
    go({ view: "conversations", ...values });
    found.reload();
  };
  const field = (name, label, type) => html`
    <${Field}
      key=${name + address[name]}
      name=${name}
      label=${label}
      type=${type}
      defaultValue=${address[name]}
    />
  `;
  const title = (item) => html`
    <a class="clip" href=${link({ view: "conversations", id: item.id })}>${nameOf(item)}</a>
  `;
  const columns = [
    [
      t("Conversation"),
      (item) => html`
        <div class="row">
          ${title(item)}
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
    <form class="filters" role="search" onSubmit=${submitting(search)}>
      ${field("text", t("Text"), "search")}${field("user", t("User"))}
      <${ProjectField} may=${may} project=${project} />
      <${Field} as="select" key=${outcome} name="outcome" label=${t("Outcome")}>
        ${Object.entries(OUTCOMES).map(
          ([value, label]) => html`
            <option value=${value} defaultSelected=${value === outcome}>${t(label)}</option>
          `,
        )}
      <//>
      ${field("since", t("From"), "datetime-local")}${field("until", t("Until"), "datetime-local")}
      <${Button} type="submit" kind="primary">${t("Search")}<//>
    </form>
    <${Loaded} of=${found}>
      ${({ items }) =>
        items.length
          ? html`
              <${Table} columns=${columns} items=${items} />
              <${More} of=${found} />
            `
          : html`
              <${Empty} icon="chat" title=${t("No conversations found")}>
                ${t("Widen the search, or start one on a project's chat page.")}
              <//>
            `}
    <//>
  `;
}

/** A local time from the form, with its zone. */
const instant = (local) => local && new Date(local).toJSON();
