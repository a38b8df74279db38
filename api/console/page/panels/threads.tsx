// The list of threads.

import type { ComponentChildren } from "preact";
import type { PagedList } from "../core/resource.ts";
import { openThread } from "../core/route.ts";
import type { DeliveryState, ThreadSummary } from "../core/types.ts";
import { Button } from "../ui/action.tsx";
import { focusAfterRender } from "../ui/focus.ts";
import { AgentLabel, Chip, RouteLabel, STATE_LABELS, StateChip, TimeLabel } from "../ui/labels.tsx";
import { ListFooter, Panel } from "../ui/panel.tsx";
import { useStableList } from "../ui/stable-list.ts";

/** The server caps a thread's message count at this value. */
const MAX_MESSAGE_COUNT = 100;
/** The height of a row whose third line is empty. */
const MIN_ROW_HEIGHT_PX = 64;

/** Removes the markers of headings, bold text and code from an excerpt. */
const stripMarkdown = (text: string) => text.replace(/^#+ |\*\*|```\w*|`/gm, "");

interface ThreadsPanelProps {
  list: PagedList<ThreadSummary>;
  /** If set, the rows below the viewport are omitted. */
  isFirstFrame: boolean;
  openThreadId?: string;
}

export function ThreadsPanel({ list, isFirstFrame, openThreadId }: ThreadsPanelProps) {
  const { containerRef, rows, showNewItems } = useStableList(list.items, {
    getKey: (thread) => thread.last.threadId,
    listKey: list.listKey,
  });
  const rowCount = isFirstFrame ? Math.ceil(innerHeight / MIN_ROW_HEIGHT_PX) : rows.length;
  const header = showNewItems && <Button onClick={showNewItems}>Show new threads</Button>;
  return (
    <Panel id="threads" title="Threads" header={header}>
      <div ref={containerRef} class="scroll">
        <ul>
          {rows.slice(0, rowCount).map(({ key, item }) => (
            <ThreadLink key={key} threadId={key} isOpen={key === openThreadId}>
              <ThreadDescription {...item} />
            </ThreadLink>
          ))}
        </ul>
        <ListFooter list={list} emptyText="No messages yet." moreText="Show older threads" />
      </div>
    </Panel>
  );
}

interface ThreadLinkProps {
  threadId: string;
  /** The message to reveal. */
  messageId?: string;
  isOpen: boolean;
  children: ComponentChildren;
}

export function ThreadLink({ threadId, messageId, isOpen, children }: ThreadLinkProps) {
  const showConversation = () => {
    openThread(threadId, messageId);
    focusAfterRender("conversation");
  };
  return (
    <li>
      <button type="button" class="row" aria-current={isOpen} onClick={showConversation}>
        {children}
      </button>
    </li>
  );
}

function ThreadDescription({ first, last, count, work }: ThreadSummary) {
  const states = Object.keys(STATE_LABELS) as DeliveryState[];
  const mostSevereState = states.find((state) => work.includes(state));
  return (
    <>
      <span class="line">
        <RouteLabel source={first.source} targets={first.targets} />
        <TimeLabel time={last.createdAt} />
      </span>
      <span class="subject">{stripMarkdown(first.text)}</span>
      <span class="line">
        <span class="last-message">
          {count > 1 && (
            <>
              <AgentLabel name={last.source} /> {stripMarkdown(last.text)}
            </>
          )}
        </span>
        {count > 1 && <span class="count">{count >= MAX_MESSAGE_COUNT ? `${count}+` : count}</span>}
        {first.priority !== "info" && <Chip kind={first.priority} />}
        {mostSevereState && <StateChip state={mostSevereState} />}
      </span>
    </>
  );
}
