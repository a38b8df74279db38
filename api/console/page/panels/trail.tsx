// The trail dialog: one message with its delivery events, read receipts and replies.

import { ignoreNotFound } from "../core/api.ts";
import { formatDuration, formatTime } from "../core/format.ts";
import { useAfterParserLoad } from "../core/markdown-loader.ts";
import { useResource, useRevision } from "../core/resource.ts";
import type { DeliveryEvent, Message, Recipient, Trail } from "../core/types.ts";
import { useWorkspace } from "../core/workspace.ts";
import { Dialog } from "../ui/dialog.tsx";
import { AgentLabel, Chip, TimeLabel } from "../ui/labels.tsx";
import { DeliveryStatus, MessageCard } from "../ui/message.tsx";

/** By an event's `jobAction`, or else its `action`. */
const ACTION_LABELS: Record<string, string> = {
  created: "Queued",
  claim: "Claimed",
  ack: "Finished",
  nack_retry: "Failed, to be retried",
  nack_dead: "Given up",
  lease_expired: "Lease ran out",
  attempts_exhausted: "Out of attempts",
  message_expired: "Expired",
  cancel: "Cancelled",
  requeue: "Requeued",
  defer: "Deferred",
  ask: "Asked a question",
  answer: "Question answered",
  resume: "Resumed",
};

export function TrailDialog({ messageId, onClose }: { messageId: string; onClose: () => void }) {
  const { viewQuery } = useWorkspace();
  const path = `v2/messages/${encodeURIComponent(messageId)}/trail`;
  const { data, error } = useResource(
    (get) => get<Trail>(path, viewQuery).catch(ignoreNotFound),
    [useRevision()],
  );
  const trail = useAfterParserLoad(data);
  return (
    <Dialog id="trail" title="Trail" onClose={onClose}>
      {error && <p class="error">{error}</p>}
      {trail === null && <p>This message has been erased, or was not yet sent.</p>}
      {trail && <TrailView trail={trail} />}
    </Dialog>
  );
}

function TrailView({ trail }: { trail: Trail }) {
  const { isLive } = useWorkspace();
  const { message, outcome, recipients, replies, attachments } = trail;
  const renderMessage = (shown: Message) => (
    <MessageCard key={shown.id} message={shown} attachments={attachments?.[shown.id]} />
  );
  return (
    <>
      <p class="line wrap">
        <code>{message.id}</code>
        <Chip kind={outcome} />
      </p>
      {renderMessage(message)}
      {!isLive && <p class="note">Read receipts are not shown for a past time.</p>}
      {recipients.map((recipient) => (
        <div key={recipient.agent} class="recipient-trail">
          <RecipientEvents recipient={recipient} message={message} />
          {recipient.conversation?.map(renderMessage)}
          {recipient.question && renderMessage(recipient.question)}
        </div>
      ))}
      {replies.length > 0 && <h3>{replies.length === 1 ? "Reply" : "Replies"}</h3>}
      {replies.map(renderMessage)}
    </>
  );
}

function RecipientEvents({ recipient, message }: { recipient: Recipient; message: Message }) {
  const { agent, outcome, read, held, delivery, progress, events = [] } = recipient;
  return (
    <>
      <h3 class="line wrap">
        <AgentLabel name={agent} />
        <Chip kind={outcome} />
        {read !== undefined && <span class="note">{read ? "read" : "unread"}</span>}
        {held && <span class="note">held until {formatTime(held.until)}</span>}
      </h3>
      <ol class="delivery-events">
        {events.map((event) => (
          <EventItem key={event.sequence} event={event} sentAt={Date.parse(message.createdAt)} />
        ))}
      </ol>
      {delivery && (
        <DeliveryStatus sender={message.source} delivery={delivery} progress={progress} />
      )}
    </>
  );
}

function EventItem({ event, sentAt }: { event: DeliveryEvent; sentAt: number }) {
  const { action, jobAction, toState, attempt, actor, leaseOwner, createdAt, error, deferral } =
    event;
  return (
    <li class={toState}>
      <p class="line">
        <b>{ACTION_LABELS[jobAction ?? action] ?? action}</b>
        <bdi class="note subject">
          {action === "claim" ? `attempt ${attempt} · ${leaseOwner ?? actor}` : actor}
        </bdi>
        {action !== "created" && (
          <span class="count">+{formatDuration(Date.parse(createdAt) - sentAt)}</span>
        )}
        <TimeLabel time={createdAt} />
      </p>
      {error && <pre class="error">{error}</pre>}
      {deferral && (
        <p class="note">
          Until {formatTime(deferral.until)} <bdi>{deferral.reason}</bdi>
        </p>
      )}
    </li>
  );
}
