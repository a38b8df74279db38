-- Soft state that every node should see, such as presence. It lapses by itself, so a post does not
-- wait for the disk.

create table agent_bridge.notices (
  workspace text collate "C",
  board smallint,
  group_name text collate "C",
  key text collate "C",
  expires_at bigint not null,
  value bytea not null,
  primary key (workspace, board, group_name, key)
) with (fillfactor = 50);

alter table agent_bridge.notices enable row level security, force row level security;
create policy one_workspace on agent_bridge.notices
  using (workspace = (select agent_bridge.entered()));

create function agent_bridge.live_notices(target text, wanted smallint, now bigint)
returns setof agent_bridge.notices
language plpgsql as $$
begin
  perform agent_bridge.enter(target);
  return query
    select * from agent_bridge.notices
    where workspace = target and board = wanted and expires_at > now
    order by group_name, key;
end $$;

-- False if the notice is new and would pass either quota.
create function agent_bridge.post_notice(
  notice agent_bridge.notices, now bigint, most_in_group bigint, most bigint)
returns boolean
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  perform agent_bridge.require('runtime'), agent_bridge.enter(notice.workspace);
  perform set_config('synchronous_commit', 'off', true);
  update agent_bridge.notices set expires_at = notice.expires_at, value = notice.value
  where (workspace, board, group_name, key)
      = (notice.workspace, notice.board, notice.group_name, notice.key)
    and expires_at > now;
  if found then
    return true;
  end if;

  perform pg_advisory_xact_lock(~agent_bridge.lock_key(notice.workspace));
  delete from agent_bridge.notices
  where workspace = notice.workspace and board = notice.board
    and (expires_at <= now or (group_name, key) = (notice.group_name, notice.key));
  insert into agent_bridge.notices
  select notice.* from agent_bridge.notices
  where workspace = notice.workspace and board = notice.board
  having count(*) < most and count(*) filter (where group_name = notice.group_name) < most_in_group;
  return found;
end $$;

grant select on agent_bridge.notices to @runtime@, @operator@, @auditor@, @archive@;
grant execute on function agent_bridge.live_notices to @runtime@, @operator@, @auditor@, @archive@;
grant execute on function agent_bridge.post_notice to @runtime@;
