// The selected thread's messages, and a form to continue it.

import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { useAfterParserLoad } from "../core/markdown-loader.ts";
import { useResource, useRevision } from "../core/resource.ts";
import { navigate, useRoute } from "../core/route.ts";
import { listEntries, loadThreadWindow, type ThreadWindow } from "../core/thread-window.ts";
import type { Attachment, Message, ThreadEntry } from "../core/types.ts";
import { canAct, useWorkspace } from "../core/workspace.ts";
import { Button } from "../ui/action.tsx";
import { AnchoredScroll } from "../ui/anchored-scroll.tsx";
import { buildSearchPattern, HighlightContext } from "../ui/highlight.tsx";
import { DeliveryStatus, MessageCard } from "../ui/message.tsx";
import { Panel } from "../ui/panel.tsx";
import { AnswerForm } from "./answer.tsx";
import { ComposeForm } from "./compose.tsx";

interface ConversationProps {
  /** The id of a thread, or of one of its messages. */
  label: string;
  onResolve: (threadId: string) => void;
}

export function ConversationPanel({ label, onResolve }: ConversationProps) {
  const { viewQuery, isLive, overview } = useWorkspace();
  const { message: targetId } = useRoute();
  const [earlierCount, setEarlierCount] = useState(0);
  const [passedTargetId, setPassedTargetId] = useState<string>();
  const request = {
    at: viewQuery.at,
    targetId,
    earlierCount,
    includesLatest: passedTargetId === targetId,
  };
  const { data, error } = useResource<ThreadWindow>(
    (get, previous) => loadThreadWindow(get, { ...viewQuery, threadId: label }, request, previous),
    [useRevision(), request],
  );
  const window = useAfterParserLoad(data);
  const entries = listEntries(window);
  const attachments = Object.assign({}, ...(window?.pages.map((page) => page.attachments) ?? []));
  const threadId = window?.pages[0]?.threadId ?? label;
  useEffect(() => onResolve(threadId), [threadId]);

  const header = (
    <bdi id="thread-name" class="note">
      {threadId}
    </bdi>
  );
  const absenceText = isLive
    ? "This thread has been erased, or has no message that you can read."
    : "This thread had no messages at the selected time, or has since been erased.";
  return (
    <Panel id="conversation" title="Conversation" header={header}>
      {error && <p class="empty error">{error}</p>}
      {window && entries.length === 0 && <p class="empty">{absenceText}</p>}
      {entries.length > 0 && (
        <AnchoredScroll lastItemKey={targetId ? undefined : entries.at(-1)?.message.id}>
          {window?.pages.at(-1)?.cursor && (
            <Button variant="load-more" onClick={() => setEarlierCount(earlierCount + 1)}>
              Show earlier messages
            </Button>
          )}
          <ol id="entries" class="entries">
            {entries.map((entry) => (
              <Entry
                key={entry.message.id}
                entry={entry}
                attachments={attachments[entry.message.id]}
                isTarget={entry.message.id === targetId}
              />
            ))}
          </ol>
          {window?.pages[0]?.before && (
            <Button variant="load-more" onClick={() => setPassedTargetId(targetId)}>
              Show later messages
            </Button>
          )}
        </AnchoredScroll>
      )}
      {entries.length > 0 && isLive && canAct(overview, "messages:write") && (
        <ComposeForm
          threadId={threadId}
          defaultRecipient={findCounterpart(entries, overview.agent)}
        />
      )}
    </Panel>
  );
}

/** The agent with whom `agent` most recently exchanged a message, or else the last sender. */
function findCounterpart(entries: ThreadEntry[], agent: string | null): string {
  const getOther = ({ source, targets }: Message) => (source === agent ? targets[0] : source);
  return entries.map(({ message }) => getOther(message)).findLast(Boolean) ?? "";
}

function Entry(props: { entry: ThreadEntry; attachments?: Attachment[]; isTarget: boolean }) {
  const { entry, attachments, isTarget } = props;
  const { message, choices, deliveries, progress } = entry;
  const { requests, isLive } = useWorkspace();
  const { search = "" } = useRoute();
  const pattern = useMemo(() => (isTarget ? buildSearchPattern(search) : null), [isTarget, search]);
  const element = useRef<HTMLLIElement>(null);
  useLayoutEffect(() => {
    // This runs after the scroll container has restored its own position.
    const revealMatch = () =>
      (element.current?.querySelector("mark") ?? element.current)?.scrollIntoView({
        block: "center",
      });
    if (isTarget) queueMicrotask(revealMatch);
  }, [isTarget]);

  const isOpen = requests?.requests.some((open) => open.message.id === message.id) ?? false;
  const classes = [message.replyToId && "reply", isTarget && "target"].filter(Boolean).join(" ");
  const trailButton = <Button onClick={() => navigate({ trail: message.id })}>Trail</Button>;
  return (
    <li ref={element} class={classes} data-anchor>
      <HighlightContext.Provider value={pattern}>
        <MessageCard message={message} attachments={attachments} controls={trailButton}>
          {deliveries.map((delivery) => (
            <DeliveryStatus
              key={delivery.id}
              sender={message.source}
              delivery={delivery}
              progress={progress?.find(
                ({ agent }) => agent === (delivery.claimedBy ?? delivery.recipient),
              )}
            />
          ))}
          {isLive && <AnswerForm message={message} choices={choices} isOpen={isOpen} />}
        </MessageCard>
      </HighlightContext.Provider>
    </li>
  );
}
