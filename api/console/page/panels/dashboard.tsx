// The signed-in page: loads the data that the panels share, and lays them out.

import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useMemo, useState } from "preact/hooks";
import { changes, failures, followChanges } from "../core/changes.ts";
import { formatTime } from "../core/format.ts";
import { loadMarkdownParser } from "../core/markdown-loader.ts";
import { type Get, usePagedList, useResource, useRevision } from "../core/resource.ts";
import { closeTrail, navigate, useRoute } from "../core/route.ts";
import { signOut } from "../core/session.ts";
import { useStore } from "../core/store.ts";
import type {
  DirectoryEntry,
  Group,
  OpenRequests,
  Overview,
  ThreadSummary,
} from "../core/types.ts";
import { useTick, useWorkspace, WorkspaceContext } from "../core/workspace.ts";
import { Button } from "../ui/action.tsx";
import { useIsPainted } from "../ui/paint.ts";
import { AgentsPanel } from "./agents.tsx";
import { ConversationPanel } from "./conversation.tsx";
import { DeadLettersPanel } from "./dead-letters.tsx";
import { GettingStartedPanel } from "./getting-started.tsx";
import { useNotifications } from "./notifications.tsx";
import { QueuesPanel } from "./queues.tsx";
import { RequestsPanel } from "./requests.tsx";
import { SearchPanel } from "./search.tsx";
import { ThreadsPanel } from "./threads.tsx";
import { Timeline, useTimeRange } from "./timeline.tsx";
import { Toolbar } from "./toolbar.tsx";
import { TrailDialog } from "./trail.tsx";

/** Without events, the overview is still loaded this often, so that the charts advance. */
const IDLE_REFRESH_MS = 30_000;
/** A load that ends sooner shows no intermediate state, whose layout would only delay it. */
const LOADING_DELAY_MS = 400;

/** Whether the component has been mounted for `LOADING_DELAY_MS`. */
function useIsLoadSlow(): boolean {
  const [isSlow, setIsSlow] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setIsSlow(true), LOADING_DELAY_MS);
    return () => clearTimeout(timer);
  }, []);
  return isSlow;
}

export function Dashboard() {
  useLayoutEffect(() => {
    const controller = new AbortController();
    followChanges(controller.signal);
    return () => controller.abort();
  }, []);
  const [failure] = useStore(failures).values();
  return (
    <div id="console" class={failure ? "console stale" : "console"}>
      <p id="connection-error" class="connection-error" role="alert">
        {failure && `Not updated since ${formatTime(failure.time)}: ${failure.text}. Trying again…`}
      </p>
      <OverviewLoader />
    </div>
  );
}

function Placeholder({ error }: { error?: string }) {
  if (!useIsLoadSlow() && !error) return null;
  return (
    <main class="placeholder line">
      <span role="status">{error ?? "Connecting…"}</span>
      {error && <Button onClick={() => navigate({ at: undefined })}>Back to live</Button>}
      <Button onClick={signOut}>Sign out</Button>
    </main>
  );
}

function OverviewLoader() {
  const { at } = useRoute();
  const tick = useTick(IDLE_REFRESH_MS);
  // A load that precedes the first notification could miss an event between the two. The overview
  // starts in parallel with it and is therefore loaded again, and the panels wait for both.
  const isFollowing = useStore(changes) !== null;
  const { data, error } = useResource(
    (get) => get<Overview>("v2/overview", { at, lists: false }),
    [isFollowing, useRevision(), !at && tick],
  );
  if (!data || !isFollowing) return <Placeholder error={error} />;
  return (
    <WorkspaceProvider overview={data}>
      <Layout />
    </WorkspaceProvider>
  );
}

function WorkspaceProvider(props: { overview: Overview; children: ComponentChildren }) {
  const { overview, children } = props;
  const { at } = useRoute();
  const latest = useStore(changes);
  const loadRequests = async (get: Get, previous?: OpenRequests) => {
    if (overview.agent === null) return undefined;
    const result = await get<OpenRequests>("v2/requests", { knownVersion: previous?.version });
    const list = result.version === previous?.version ? previous : result;
    return { ...list, lastErasure: latest?.lastErasure };
  };
  const requests = useResource<OpenRequests | undefined>(loadRequests, [latest]).data;
  const groups = useResource((get) => get<{ groups: Group[] }>("v2/groups", {}), [latest]).data;
  const workspace = {
    overview,
    viewQuery: { view: overview.view, at },
    isLive: !at,
    clockOffsetMs: useMemo(() => Date.parse(overview.now) - Date.now(), [overview.now]),
    requests,
    directory: usePagedList<DirectoryEntry>("v2/agents", "agents", {}),
    groups: groups?.groups ?? [],
  };
  return <WorkspaceContext.Provider value={workspace}>{children}</WorkspaceContext.Provider>;
}

function Layout() {
  const { viewQuery, isLive } = useWorkspace();
  const { pane, thread, search, trail } = useRoute();
  const threads = usePagedList<ThreadSummary>("v2/threads", "threads", viewQuery);
  const range = useTimeRange();
  useNotifications();

  // Until the user selects a thread, the first one that was listed stays open.
  const [defaultThread, setDefaultThread] = useState<string>();
  if (!defaultThread && threads.items[0]) setDefaultThread(threads.items[0].last.threadId);
  const selected = thread ?? defaultThread;
  const [resolved, setResolved] = useState<{ label: string; threadId: string }>();
  const openThreadId = resolved?.label === selected ? resolved?.threadId : selected;

  // The first frame has the visible threads. The next adds the rest, and the other two columns.
  const isListReady = useIsLoadSlow() || threads.isLoaded || threads.error !== undefined;
  const isListPainted = useIsPainted(isListReady);
  useLayoutEffect(() => {
    if (isListPainted) loadMarkdownParser();
  }, [isListPainted]);
  if (!isListReady && !isListPainted) return null;

  const isEmpty = isLive && threads.isLoaded && threads.items.length === 0 && !thread;
  const narrowPane = pane ?? (thread || (isEmpty && !search) ? "conversation" : "threads");
  return (
    <>
      <Toolbar />
      <main class={isLive ? "columns" : "columns historical"} data-pane={narrowPane}>
        <Timeline range={range} />
        <div class="list-column">
          {search ? (
            <SearchPanel query={search} />
          ) : (
            <ThreadsPanel
              list={threads}
              isFirstFrame={!isListPainted}
              openThreadId={pane === "requests" ? undefined : openThreadId}
            />
          )}
        </div>
        {isListPainted && (
          <div class="reading-column">
            {pane === "requests" && <RequestsPanel />}
            {pane !== "requests" && isEmpty && <GettingStartedPanel />}
            {pane !== "requests" && !isEmpty && selected && (
              <ConversationPanel
                key={[selected, narrowPane === "conversation"].join()}
                label={selected}
                onResolve={(threadId) => setResolved({ label: selected, threadId })}
              />
            )}
          </div>
        )}
        {isListPainted && (
          <div class="operations-column">
            <QueuesPanel range={range} />
            <DeadLettersPanel />
            <AgentsPanel />
          </div>
        )}
      </main>
      {trail && <TrailDialog key={trail} messageId={trail} onClose={closeTrail} />}
    </>
  );
}
