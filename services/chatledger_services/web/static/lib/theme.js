// A project's look. Its values are data: one that is not a plain colour or image is ignored.
import { t } from "./i18n.js";
import { Icon } from "./icons.js";
import { html } from "./preact.js";

export const isColour = (value) => /^#[0-9a-f]{6}$/i.test(value ?? "");
export const isImage = (value) =>
  /^data:image\/(png|jpeg|gif|webp|avif|svg\+xml);base64,[a-z0-9+/]+={0,2}$/i.test(value ?? "");

export const titleOf = (look) => look.title?.trim() || t("Assistant");

/** Black or white, whichever has more contrast with the colour. It is never under 4.5 to 1. */
function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => {
    const level = parseInt(colour.slice(at, at + 2), 16) / 255;
    return level <= 0.04045 ? level / 12.92 : ((level + 0.055) / 1.055) ** 2.4;
  });
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.179 ? "#000" : "#fff";
}

export function Themed({ theme: { accent, scheme, background }, children }) {
  const backdrop = isImage(background)
    ? `url("${background}") center / cover`
    : isColour(background) && background;
  const style = {
    ...(isColour(accent) && { "--accent": accent, "--on-accent": inkOn(accent) }),
    ...(["light", "dark"].includes(scheme) && { colorScheme: scheme }),
    ...(backdrop && { "--backdrop": backdrop }),
  };
  return html`
    <div class="themed ${backdrop ? "backdrop" : ""}" style=${style}>${children}</div>
  `;
}

export function Avatar({ theme: { avatar } }) {
  if (isImage(avatar))
    return html`
      <img class="avatar" src=${avatar} alt="" />
    `;
  const [first, second] = new Intl.Segmenter().segment((avatar ?? "").trim().slice(0, 64));
  const letters = (first?.segment ?? "") + (second?.segment ?? "");
  return html`
    <span class="avatar" aria-hidden="true">
      ${
        letters ||
        html`
          <${Icon} name="chat" />
        `
      }
    </span>
  `;
}
