// "Needs you": the requests and questions that wait for the user's reply.

import { formatCount } from "../core/format.ts";
import { useAfterParserLoad } from "../core/markdown-loader.ts";
import { openThread } from "../core/route.ts";
import type { OpenRequest } from "../core/types.ts";
import { useWorkspace } from "../core/workspace.ts";
import { Button } from "../ui/action.tsx";
import { MessageCard } from "../ui/message.tsx";
import { Panel } from "../ui/panel.tsx";
import { useStableList } from "../ui/stable-list.ts";
import { AnswerForm } from "./answer.tsx";
import { NotificationToggle } from "./notifications.tsx";

export function RequestsPanel() {
  const { requests: loadedRequests, overview } = useWorkspace();
  const requests = useAfterParserLoad(loadedRequests);
  const items = requests?.requests ?? [];
  const { containerRef, rows } = useStableList(items, {
    getKey: ({ message }) => message.id,
    listKey: requests?.lastErasure ?? "",
    appendsNewItems: true,
  });
  const header = (
    <>
      {requests && requests.count > items.length && (
        <span class="note">
          the oldest {items.length} of {formatCount(requests.count)}
        </span>
      )}
      <NotificationToggle />
    </>
  );
  return (
    <Panel id="requests" title="Needs you" header={header}>
      <div ref={containerRef} class="scroll">
        {overview.agent === null && (
          <p class="empty">Sign in with an agent's name to receive requests.</p>
        )}
        {requests && rows.length === 0 && (
          <p class="empty">
            Nothing is waiting for you. Jobs that are sent to <code>{overview.agent}</code> appear
            here, and so do questions about the jobs that you send.
          </p>
        )}
        <ol class="entries">
          {rows.map(({ key, item, isGone }) => (
            <RequestItem key={key} request={item} isOpen={!isGone} />
          ))}
        </ol>
      </div>
    </Panel>
  );
}

function RequestItem({ request, isOpen }: { request: OpenRequest; isOpen: boolean }) {
  const { message, choices, attachments, job } = request;
  const threadButton = <Button onClick={() => openThread(message.id, message.id)}>Thread</Button>;
  return (
    <li>
      <MessageCard message={message} attachments={attachments} controls={threadButton}>
        {job && (
          <p class="note subject">
            About your job: <bdi>{job.text}</bdi>
          </p>
        )}
        <AnswerForm message={message} choices={choices} isOpen={isOpen} />
      </MessageCard>
    </li>
  );
}
