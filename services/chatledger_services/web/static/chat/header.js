import { Field, FormDialog } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useState } from "../lib/preact.js";
import { Button, IconButton } from "../lib/widgets.js";
import { Brand } from "./lines.js";

export function Header({ look, conversation }) {
  const [dialog, setDialog] = useState(null);
  const { summary } = conversation.state;
  const onClose = () => setDialog(null);
  return html`
    <${Brand} look=${look} />
    ${
      summary &&
      html`
        <${IconButton} icon="edit" label=${t("Rename")} onClick=${() => setDialog("rename")} />
      `
    }
    ${
      summary &&
      !summary.closed &&
      html`
        <${Button}
          kind="quiet"
          aria-label=${t("End conversation")}
          onClick=${() => setDialog("end")}
        >
          ${t("End")}
        <//>
      `
    }
    ${
      dialog === "rename" &&
      html`
        <${FormDialog}
          title=${t("Rename")}
          verb=${t("Save")}
          onClose=${onClose}
          action=${({ title }) => conversation.rename(title)}
        >
          <${Field}
            label=${t("Title")}
            name="title"
            defaultValue=${summary.title}
            maxlength="200"
            required
          />
        <//>
      `
    }
    ${
      dialog === "end" &&
      html`
        <${FormDialog}
          title=${t("End conversation")}
          verb=${t("End")}
          onClose=${onClose}
          action=${() => conversation.close()}
        >
          <p>${t("You can still read it afterwards, but not add to it.")}</p>
        <//>
      `
    }
  `;
}
