import { submitting } from "../lib/forms.js";
import { t } from "../lib/i18n.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { IconButton } from "../lib/widgets.js";

// Safari ends a composition before the Enter that confirms it, and tells only by this key code.
const IME_KEY_CODE = 229;

/** A box for a question. Its text stays until `onSend(text, clear)` says that it was taken. */
export function Composer({ initial = "", label = t("Message"), ready, onSend, onStop, onCancel }) {
  const [text, setText] = useState(initial);
  const box = useRef();
  useLayoutEffect(() => {
    // On a phone, focus would raise the keyboard over a conversation that is there to be read.
    const unclaimed = document.activeElement.matches("body, a, :disabled");
    if (onCancel || (unclaimed && matchMedia("(pointer: fine)").matches)) box.current.focus();
  }, [Boolean(onStop)]);
  useLayoutEffect(() => {
    box.current.style.height = "auto";
    box.current.style.height = `${box.current.scrollHeight}px`;
  }, [text]);

  const sendable = ready && text.trim() !== "";
  const clear = () => setText((now) => (now.startsWith(text) ? now.slice(text.length) : now));
  const send = () => sendable && onSend(text, clear);
  function onKeyDown(event) {
    if (event.isComposing || event.keyCode === IME_KEY_CODE) return;
    if (event.key === "Escape") (onCancel || onStop)?.();
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      send();
    }
  }
  return html`
    <form class="composer" onSubmit=${submitting(send)}>
      <textarea
        ref=${box}
        rows="1"
        dir="auto"
        enterkeyhint="send"
        aria-label=${label}
        placeholder=${t("Write a message")}
        value=${text}
        onInput=${(event) => setText(event.target.value)}
        onKeyDown=${onKeyDown}
      />
      ${
        onCancel &&
        html`
          <${IconButton} icon="close" label=${t("Cancel")} onClick=${onCancel} />
        `
      }
      ${
        onStop
          ? html`
              <${IconButton}
                key="stop"
                icon="stop"
                kind="primary"
                label=${t("Stop")}
                onClick=${onStop}
              />
            `
          : html`
              <${IconButton}
                key="send"
                icon="send"
                kind="primary"
                label=${t("Send")}
                type="submit"
                disabled=${!sendable}
              />
            `
      }
    </form>
  `;
}
