-- The journal: a row for each event, and a head for each workspace.
--
-- No role but the owner may write to a table. `append` is the only way in, and it moves a head
-- only from the hash that its caller expected. Times are microseconds since 1970.

create table agent_bridge.heads (
  workspace text collate "C" primary key,
  sequence bigint not null,
  hash bytea not null,
  -- The server's system identifier and timeline when the epoch began.
  lineage text not null,
  -- When some node should next open the workspace, to expire a lease or a message.
  due_at bigint,
  moved_by xid8 not null default pg_current_xact_id()
) with (fillfactor = 50);

create table agent_bridge.events (
  sequence bigint,
  -- It starts an epoch, or is the owner's and has no private part. Authority rests on these alone.
  is_landmark boolean not null,
  workspace text collate "C",
  public bytea not null,
  -- Empty if the event has no private part, or it was erased.
  private bytea not null,
  primary key (workspace, sequence)
);
create index landmarks on agent_bridge.events (workspace, sequence) where is_landmark;

create table agent_bridge.aliases (
  alias bytea primary key,
  workspace text collate "C" not null
);

create table agent_bridge.barrier (passed_at timestamptz not null);
insert into agent_bridge.barrier values (now());

create trigger append_only before delete or truncate on agent_bridge.events
  execute function agent_bridge.refuse_rewrite();
create trigger erase_only before update on agent_bridge.events for each row
  when (new.private <> '' or new.public <> old.public or new.sequence <> old.sequence
    or new.workspace <> old.workspace or new.is_landmark <> old.is_landmark)
  execute function agent_bridge.refuse_rewrite();
create trigger append_only before delete or truncate on agent_bridge.heads
  execute function agent_bridge.refuse_rewrite();
create trigger append_only before update or delete or truncate on agent_bridge.aliases
  execute function agent_bridge.refuse_rewrite();

-- Row-level security: a transaction sees only the workspace that it has entered.

create function agent_bridge.enter(target text) returns text
language sql as $$ select pg_catalog.set_config('agent_bridge.workspace', target, true) $$;

create function agent_bridge.entered() returns text
language sql stable as $$
  select case when agent_bridge.require('runtime', 'operator', 'auditor', 'archive')
    then pg_catalog.current_setting('agent_bridge.workspace', true) end
$$;

alter table agent_bridge.events enable row level security, force row level security;
create policy one_workspace on agent_bridge.events
  using (workspace = (select agent_bridge.entered()));

-- Reading.

-- Stops after 8 MiB, so that a page of large messages is still small.
create function agent_bridge.events_after(target text, after bigint, most bigint)
returns table (sequence bigint, public bytea, private bytea)
language plpgsql as $$
declare
  bytes bigint := 0;
begin
  perform agent_bridge.enter(target);
  for sequence, public, private in
    select events.sequence, events.public, events.private from agent_bridge.events
    where events.workspace = target and events.sequence > after
    order by events.sequence limit most
  loop
    return next;
    bytes := bytes + octet_length(public) + octet_length(private);
    exit when bytes > 8 << 20;
  end loop;
end $$;

create function agent_bridge.events_at(target text, sequences bigint[])
returns table (sequence bigint, public bytea, private bytea)
language plpgsql as $$
begin
  perform agent_bridge.enter(target);
  return query
    select events.sequence, events.public, events.private from agent_bridge.events
    where events.workspace = target and events.sequence = any (sequences);
end $$;

create function agent_bridge.landmarks_after(target text, after bigint, most bigint)
returns table (sequence bigint, public bytea, private bytea)
language plpgsql as $$
begin
  perform agent_bridge.enter(target);
  return query
    select events.sequence, events.public, ''::bytea from agent_bridge.events
    where events.workspace = target and events.is_landmark and events.sequence > after
    order by events.sequence limit most;
end $$;

-- All nulls for a workspace without events.
create function agent_bridge.head_of(
  target text, out sequence bigint, out hash bytea, out lineage text)
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform agent_bridge.require('runtime', 'operator', 'auditor', 'archive');
  select heads.sequence, heads.hash, heads.lineage into sequence, hash, lineage
  from agent_bridge.heads where workspace = target;
end $$;

create function agent_bridge.workspaces() returns setof text
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select agent_bridge.require('runtime', 'operator', 'auditor', 'archive');
  select workspace from agent_bridge.heads order by workspace;
$$;

create function agent_bridge.locate(wanted bytea) returns text
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select agent_bridge.require('runtime', 'operator', 'auditor', 'archive');
  select workspace from agent_bridge.aliases where alias = wanted;
$$;

-- The heads that have moved since a snapshot, or are due by a time: one query for all workspaces.
create function agent_bridge.changes(since pg_snapshot, due_by bigint)
returns table (workspace text, sequence bigint, due_at bigint)
language sql stable security definer set search_path = pg_catalog, pg_temp as $$
  select agent_bridge.require('runtime');
  select workspace, sequence, due_at from agent_bridge.heads
  where not pg_visible_in_snapshot(moved_by, since) or due_at <= due_by;
$$;

-- Writing.
--
-- An event in format 1 begins: format, role (0 agent, 1 system, 2 owner), the principal's name,
-- the number of aliases, the number of erasures. A name's length is one byte, or 251 and two more.

create function agent_bridge.has_no_effects(event bytea) returns boolean
language sql immutable as $$
  select '\x0000' is not distinct from substring(event from case
    when get_byte(event, 2) < 251 then 4 + get_byte(event, 2)
    when get_byte(event, 2) = 251 then 6 + get_byte(event, 3) + 256 * get_byte(event, 4)
  end for 2)
$$;

-- A gateway writes as agents and as the system. Operators and archivists also write as the owner,
-- under their own login's name, and only operators issue and erase. The schema's owner is exempt,
-- so that it can restore what others wrote.
create function agent_bridge.authorize(events bytea[], has_effects boolean) returns void
language plpgsql as $$
declare
  login bytea := convert_to(session_user, 'UTF8');
  signature bytea;
  duties text[];
begin
  if pg_has_role(session_user, current_user, 'member') then
    return;
  elsif not pg_has_role(session_user, '@runtime@', 'member') then
    perform agent_bridge.require('operator', 'archive');
    select array_agg(duty) into strict duties from (
      select duty from agent_bridge.control_members members
      where members.login = session_user for share) held;
    if (duties && array['operator', 'archive']) is not true then
      raise insufficient_privilege using message = format('%s has been revoked', session_user);
    end if;
    signature := set_byte('\x010200', 2, length(login)) || login;
  end if;
  if ('operator' = any (duties)) is not true and (has_effects or exists (
    select from unnest(events) event where not agent_bridge.has_no_effects(event)))
  then
    raise insufficient_privilege using message = format(
      'only an operator may issue credentials or erase, and %s is not one', session_user);
  elsif exists (
    select from unnest(events) event
    where (substring(event for 2) in ('\x0100', '\x0101')
      or substring(event for length(signature)) = signature) is not true)
  then
    raise insufficient_privilege using message = format(
      '%s may not write in the name of that owner', session_user);
  end if;
end $$;

create function agent_bridge.lock_key(target text) returns bigint
language sql immutable as $$ select pg_catalog.hashtextextended(target, 7017280452245743464) $$;

-- Writers queue here in order of arrival. This is for fairness only: safety rests on the hash.
create function agent_bridge.take_turn(
  target text, out sequence bigint, out hash bytea, out lineage text)
language plpgsql as $$
begin
  perform agent_bridge.require('runtime', 'operator', 'archive');
  perform pg_advisory_xact_lock(agent_bridge.lock_key(target));
  select * into sequence, hash, lineage from agent_bridge.head_of(target);
end $$;

-- Says whether the events are in the journal, be it by this call or an earlier one.
create function agent_bridge.append(
  target text, server_lineage text, previous bytea, first bigint, starts_epoch boolean,
  publics bytea[], privates bytea[], new_aliases bytea[], erasures bigint[], next_due_at bigint)
returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  last bigint := first + cardinality(publics) - 1;
  last_event bytea := publics[array_upper(publics, 1)];
  last_hash bytea := substring(last_event from length(last_event) - 31);
  has_effects boolean := cardinality(new_aliases) > 0 or cardinality(erasures) > 0;
begin
  if not current_setting('fsync')::boolean then
    raise object_not_in_prerequisite_state
      using message = 'fsync is off, so a crash could lose what was acknowledged; turn it on';
  end if;
  perform agent_bridge.authorize(publics, has_effects), agent_bridge.enter(target);
  -- A restore has locked the whole table, and would run out of locks if it took one a workspace.
  perform pg_advisory_xact_lock(agent_bridge.lock_key(target))
  where current_setting('agent_bridge.restoring', true) is distinct from 'on';

  update agent_bridge.heads
  set sequence = last, hash = last_hash, lineage = server_lineage,
    due_at = coalesce(next_due_at, due_at), moved_by = pg_current_xact_id()
  where workspace = target and hash = previous
    and case when starts_epoch then first > sequence
      else first = sequence + 1 and lineage = server_lineage end;
  if not found and ltrim(previous, '\x00') = '' and (first = 1 or starts_epoch and first > 1) then
    insert into agent_bridge.heads values (target, last, last_hash, server_lineage, next_due_at)
    on conflict do nothing;
  end if;
  if not found then
    -- A commit whose reply was lost may not have reached the replicas. This write waits for them.
    update agent_bridge.heads set sequence = sequence
    where workspace = target and exists (
      select from agent_bridge.events
      where workspace = target and sequence = last and public = last_event);
    return found;
  end if;

  insert into agent_bridge.events
  select first + place - 1, starts_epoch and place = 1 or get_byte(public, 1) = 2 and private = '',
    target, public, private
  from unnest(publics, privates) with ordinality as given (public, private, place);
  if has_effects then
    insert into agent_bridge.aliases select unnest(new_aliases), target on conflict do nothing;
    update agent_bridge.events set private = ''
    where workspace = target and sequence = any (erasures) and private <> '';
  end if;
  return true;
end $$;

-- Corrects the guess that `append` left, unless the head has moved since `seen`.
create function agent_bridge.set_due(target text, seen bigint, next_due_at bigint) returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform agent_bridge.require('runtime', 'operator', 'archive');
  perform set_config('synchronous_commit', 'off', true);
  update agent_bridge.heads set due_at = next_due_at
  where workspace = (
    select workspace from agent_bridge.heads
    where workspace = target and sequence = seen and due_at is distinct from next_due_at
    for update skip locked);
end $$;

-- A restarted server shows commits that no replica has yet. Once this has committed, they do.
create function agent_bridge.await_replicas() returns void
language sql security definer set search_path = pg_catalog, pg_temp as $$
  select agent_bridge.require('runtime');
  update agent_bridge.barrier set passed_at = now();
$$;

grant select on agent_bridge.events to @runtime@, @operator@, @auditor@, @archive@;
grant execute on function
  agent_bridge.enter, agent_bridge.entered, agent_bridge.events_after, agent_bridge.events_at,
  agent_bridge.landmarks_after, agent_bridge.head_of, agent_bridge.workspaces,
  agent_bridge.locate
  to @runtime@, @operator@, @auditor@, @archive@;
grant execute on function
  agent_bridge.lock_key, agent_bridge.take_turn, agent_bridge.append, agent_bridge.set_due
  to @runtime@, @operator@, @archive@;
grant execute on function agent_bridge.changes, agent_bridge.await_replicas to @runtime@;
