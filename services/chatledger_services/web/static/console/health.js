// What the ledger reports as wrong: loss, damage and outages.
import { number } from "../lib/format.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";
import { useLoad } from "../lib/tasks.js";
import { Problem } from "../lib/widgets.js";
import { ConversationLink } from "./parts.js";
import { Table } from "./table.js";

const MOST_NAMED = 100;

export function Health({ api }) {
  const { value: status, error, reload } = useLoad(() => api.get("/api/status"), []);
  if (!status || status.healthy)
    return html`
      <${Problem} error=${error} retry=${reload} />
    `;
  const stopped = status.quarantine;
  const named = ({ conversation, subject }) =>
    conversation
      ? html`
          <${ConversationLink} id=${conversation} />
        `
      : subject;
  const columns = [
    [t("Unreadable conversation"), named],
    [t("Cause"), ({ cause }) => cause],
    [t("Sequence"), ({ seq }) => number(seq)],
  ];
  return html`
    <${Problem} error=${{ message: status.problems.join("; ") }} />
    ${
      stopped.length > 0 &&
      html`
        <${Table} columns=${columns} items=${stopped.slice(0, MOST_NAMED)} />
      `
    }
  `;
}
