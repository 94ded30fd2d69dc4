// The fields of a project's theme.
import { Field } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useRef } from "../lib/preact.js";
import { useAction } from "../lib/tasks.js";
import { isColour, isImage } from "../lib/theme.js";
import { Button, Problem } from "../lib/widgets.js";
import { Text } from "./controls.js";

const SCHEMES = { auto: "As the device", light: "Light", dark: "Dark" };
const AVATAR = { type: "image/png", side: 128, characters: 200_000 };
const BACKGROUND = { type: "image/jpeg", side: 1920, characters: 600_000 };

export const Look = ({ form }) => html`
  <div class="pair">
    <${Colour} form=${form} at="theme.accent" label=${t("Accent colour")} unset="#3d5ad8" />
    <${Text} form=${form} at="theme.scheme" as="select" label=${t("Light or dark")}>
      ${Object.entries(SCHEMES).map(
        ([value, label]) => html`
          <option value=${value}>${t(label)}</option>
        `,
      )}
    <//>
  </div>
  <${OrImage} form=${form} at="theme.avatar" label=${t("Avatar")} size=${AVATAR}>
    <${Text}
      form=${form}
      at="theme.avatar"
      label=${t("Avatar")}
      placeholder=${t("An emoji or two letters")}
    />
  <//>
  <${OrImage} form=${form} at="theme.background" label=${t("Background")} size=${BACKGROUND}>
    <${Colour} form=${form} at="theme.background" label=${t("Background")} unset="#ffffff" />
  <//>
`;

const Colour = ({ form, at, label, unset }) => html`
  <div class="beside">
    <${Text} form=${form} at=${at} label=${label} pattern="#[0-9a-fA-F]{6}" placeholder=${unset} />
    <input
      type="color"
      aria-label=${t("Pick a colour")}
      value=${isColour(form.get(at)) ? form.get(at) : unset}
      onInput=${({ target }) => form.set(at, target.value)}
    />
  </div>
`;

/** A setting that is an uploaded image, or else what `children` edit. */
function OrImage({ form, at, label, size, children }) {
  const picker = useRef();
  const upload = useAction(async (file) => form.set(at, await shrunk(file, size)));
  function onChange({ target }) {
    upload.run(target.files[0]);
    target.value = "";
  }
  const value = form.get(at);
  return html`
    <div class="beside">
      ${
        isImage(value)
          ? html`
              <${Field} label=${label} value=${t("Uploaded image")} disabled />
              <${Button} onClick=${() => form.set(at, null)}>${t("Remove")}<//>
            `
          : children
      }
      <${Button} onClick=${() => picker.current.click()}>${t("Upload image")}<//>
      <input
        type="file"
        accept="image/png,image/jpeg,image/webp,image/gif"
        hidden
        ref=${picker}
        onChange=${onChange}
      />
    </div>
    <${Problem} error=${upload.error} />
  `;
}

/** The image as a `data:` URL, made small enough for the setting. */
async function shrunk(file, { type, side, characters }) {
  const image = await createImageBitmap(file).catch(() => {
    throw new Error(t("This file is not an image that the browser can read."));
  });
  const canvas = document.createElement("canvas");
  for (let scale = Math.min(1, side / Math.max(image.width, image.height)); ; scale *= 0.8) {
    canvas.width = Math.ceil(image.width * scale);
    canvas.height = Math.ceil(image.height * scale);
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    const url = canvas.toDataURL(type, 0.8);
    if (url.length <= characters) return url;
  }
}
