// Fields that are bound to the setting `at` a key. An empty one sets null.
import { Check, Field } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html } from "../lib/preact.js";

export const Text = ({ form, at, ...rest }) => html`
  <${Field}
    value=${form.get(at) ?? ""}
    onInput=${({ target }) => form.set(at, target.value || null)}
    ...${rest}
  />
`;

export const Switch = ({ form, at, ...rest }) => html`
  <${Check}
    checked=${Boolean(form.get(at))}
    onChange=${({ target }) => form.set(at, target.checked)}
    ...${rest}
  />
`;

/** If the setting `hasDefault`, an empty field leaves it out. */
export function Amount({ form, at, hasDefault, ...rest }) {
  const empty = hasDefault ? undefined : null;
  return html`
    <${Field}
      type="number"
      min="0"
      placeholder=${t("No limit")}
      defaultValue=${form.get(at) ?? ""}
      onInput=${({ target }) => form.set(at, target.value ? target.valueAsNumber : empty)}
      ...${rest}
    />
  `;
}

export function JsonObject({ form, at, ...rest }) {
  function onInput({ target }) {
    try {
      form.set(at, JSON.parse(target.value || "{}"));
      target.setCustomValidity("");
    } catch (error) {
      form.set(at, form.get(at)); // Save must be there to press, to report the fault.
      target.setCustomValidity(error.message);
    }
  }
  return html`
    <${Field}
      as="textarea"
      class="mono"
      rows="3"
      defaultValue=${JSON.stringify(form.get(at), null, 2)}
      onInput=${onInput}
      ...${rest}
    />
  `;
}
