import { Field } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { Button, IconButton } from "../lib/widgets.js";

const PARTS = { input: "Input", output: "Output", cached: "Cached" };

/** A project's prices. They are edited as rows, since a model's name changes as it is typed. */
export function Prices({ form }) {
  const [rows, setRows] = useState(() =>
    Object.entries(form.get("prices")).map(([model, price]) => ({ key: {}, model, ...price })),
  );
  function replace(next) {
    setRows(next);
    form.set("prices", Object.fromEntries(next.map(({ key, model, ...price }) => [model, price])));
  }
  const change = (row, changes) =>
    replace(rows.map((each) => (each === row ? { ...row, ...changes } : each)));
  const amount = (row, [part, label]) => html`
    <${Field}
      label=${t(label)}
      type="number"
      min="0"
      step="any"
      defaultValue=${row[part] ?? ""}
      onInput=${({ target }) => change(row, { [part]: target.value ? target.valueAsNumber : undefined })}
    />
  `;
  const priced = (row) => html`
    <div class="price" key=${row.key}>
      <${Field}
        label=${t("Model prefix")}
        value=${row.model}
        required
        onInput=${({ target }) => change(row, { model: target.value })}
      />
      ${Object.entries(PARTS).map((part) => amount(row, part))}
      <${IconButton}
        icon="close"
        label=${t("Remove")}
        onClick=${() => replace(rows.filter((each) => each !== row))}
      />
    </div>
  `;
  return html`
    <p class="muted">${t("What a million tokens cost. The prefix * matches any model.")}</p>
    ${rows.map(priced)}
    <div>
      <${Button}
        icon="plus"
        onClick=${() => replace([...rows, { key: {}, model: rows.length ? "" : "*" }])}
      >
        ${t("Add a price")}
      <//>
    </div>
  `;
}
