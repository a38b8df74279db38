-- A workspace's projections in parts, so that a new node replays only the tail. They are
-- disposable, and hold no message text. They do hold credentials, so only an operator writes them.

create table agent_bridge.snapshots (
  workspace text collate "C",
  number integer,
  part bytea not null,
  primary key (workspace, number)
);

alter table agent_bridge.snapshots enable row level security, force row level security;
create policy one_workspace on agent_bridge.snapshots
  using (workspace = (select agent_bridge.entered()));

create function agent_bridge.snapshot_part(target text, wanted integer) returns bytea
language plpgsql as $$
begin
  perform agent_bridge.enter(target);
  return (select part from agent_bridge.snapshots where workspace = target and number = wanted);
end $$;

-- Drops the later parts, which were of an earlier snapshot.
create function agent_bridge.save_snapshot_part(target text, place integer, bytes bytea)
returns void
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform agent_bridge.require('operator'), agent_bridge.enter(target);
  delete from agent_bridge.snapshots where workspace = target and number >= place;
  insert into agent_bridge.snapshots values (target, place, bytes);
end $$;

grant select on agent_bridge.snapshots to @runtime@, @operator@, @archive@;
grant execute on function agent_bridge.snapshot_part to @runtime@, @operator@, @archive@;
grant execute on function agent_bridge.save_snapshot_part to @operator@;
