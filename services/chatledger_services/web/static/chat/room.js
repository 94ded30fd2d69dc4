// The chat page of someone who may chat: their conversations, and the open one.
import { go, useAddress } from "../lib/address.js";
import { t } from "../lib/i18n.js";
import { html, useEffect, useMemo } from "../lib/preact.js";
import { Shell } from "../lib/shell.js";
import { useStore } from "../lib/store.js";
import { Problem } from "../lib/widgets.js";
import { Composer } from "./composer.js";
import { Conversation, randomId } from "./conversation.js";
import { Header } from "./header.js";
import { Closing } from "./lines.js";
import { Sidebar } from "./sidebar.js";
import { Thread } from "./thread.js";

export function Room({ session, visit, look }) {
  const { name, conversation } = useOpenConversation(visit);
  const { summary, revision, busy, draft, error, loaded, online } = useStore(conversation);
  const send = (text, onTaken) =>
    conversation.send(text, () => {
      onTaken();
      go({ c: name });
    });
  const sidebar = html`
    <${Sidebar} session=${session} visit=${visit} current=${name} revision=${revision} />
  `;
  const header = html`
    <${Header} look=${look} conversation=${conversation} />
  `;
  const canReload = summary || !loaded;
  return html`
    <${Shell} sidebar=${sidebar} header=${header}>
      <div class="stage" key=${name}>
        <${Thread} conversation=${conversation} look=${look} />
        <div class="dock">
          <p class="muted link-state" role="status">${!online && t("Reconnecting…")}</p>
          <${Problem} error=${error} retry=${canReload && !busy && (() => conversation.load())} />
          ${
            summary?.closed
              ? html`
                  <${Closing} look=${look}>
                    <a class="button" href="#">${t("New conversation")}</a>
                  <//>
                `
              : html`
                  <${Composer}
                    ready=${loaded && !busy}
                    onSend=${send}
                    onStop=${draft && (() => conversation.stop())}
                  />
                `
          }
        </div>
      </div>
    <//>
  `;
}

/** The one that the address names, or else a new one, which stays open when it gets an address. */
function useOpenConversation(visit) {
  const { c: addressed } = useAddress();
  const name = useMemo(() => addressed || randomId(), [addressed]);
  const conversation = useMemo(
    () => new Conversation(visit.api, visit.conversationId(name), { isNew: !addressed }),
    [name],
  );
  useEffect(() => {
    if (!conversation.state.loaded) conversation.load();
    const refresh = () => !document.hidden && conversation.state.summary && conversation.load();
    document.addEventListener("visibilitychange", refresh);
    return () => {
      document.removeEventListener("visibilitychange", refresh);
      conversation.leave();
    };
  }, [conversation]);
  return { name, conversation };
}
