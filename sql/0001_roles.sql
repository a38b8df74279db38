-- Who may do what.
--
-- Each duty is a role of this database alone. `migrate` puts their names in place of @runtime@,
-- @operator@, @auditor@ and @archive@. Every check is made on the login (session_user) each time,
-- so a session that is already open, or has used SET ROLE, loses a duty when its login does.

do $$
declare
  role_name name;
begin
  foreach role_name in array array['@runtime@', '@operator@', '@auditor@', '@archive@'] loop
    if to_regrole(role_name) is null then
      execute format('create role %I nologin', role_name);
    end if;
  end loop;
end $$;

create table agent_bridge.migrations (
  name text collate "C" primary key,
  checksum bytea not null,
  applied_at timestamptz not null default now()
);

-- The grants, policies, triggers and functions as `migrate` left them. Readiness compares.
create table agent_bridge.safeguards (
  subject text collate "C",
  fact text collate "C",
  primary key (subject, fact)
);

create table agent_bridge.control_members (
  login name,
  duty text,
  primary key (login, duty)
);

create table agent_bridge.control_changes (
  request uuid primary key,
  action text not null check (action in ('register', 'revoke')),
  login name not null,
  duty text not null,
  changed_by name not null default session_user,
  changed_at timestamptz not null default clock_timestamp()
);

create function agent_bridge.refuse_rewrite() returns trigger
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  raise insufficient_privilege
    using message = format('agent_bridge.%s is append-only', tg_table_name);
end $$;

create trigger append_only before update or delete or truncate on agent_bridge.control_changes
  execute function agent_bridge.refuse_rewrite();

create function agent_bridge.role_of(duty text) returns name
language sql immutable as $$
  select case duty
    when 'runtime' then '@runtime@'
    when 'operator' then '@operator@'
    when 'auditor' then '@auditor@'
    when 'archive' then '@archive@'
  end::name
$$;

-- Whether the login has any of these duties. The schema's owner has them all.
create function agent_bridge.holds(variadic duties text[]) returns boolean
language plpgsql stable security definer set search_path = pg_catalog, pg_temp as $$
begin
  if 'runtime' = any (duties) and pg_has_role(session_user, '@runtime@', 'member')
    or pg_has_role(session_user, current_user, 'member')
  then
    return true;
  end if;
  return exists (
    select from agent_bridge.control_members
    where login = session_user and duty = any (duties)
      and pg_has_role(session_user, agent_bridge.role_of(duty), 'member'));
end $$;

create function agent_bridge.require(variadic duties text[]) returns boolean
language plpgsql stable as $$
begin
  if agent_bridge.holds(variadic duties) then
    return true;
  end if;
  raise insufficient_privilege using message = pg_catalog.format(
    'the login %s has no %s duty in this database',
    session_user, pg_catalog.array_to_string(duties, ' or '));
end $$;

-- Records a change of membership, and says whether this request had made it before.
create function agent_bridge.note_change(request uuid, action text, login name, duty text)
returns boolean
language plpgsql set search_path = pg_catalog, pg_temp as $$
declare
  earlier agent_bridge.control_changes;
begin
  if duty is null or duty not in ('operator', 'auditor', 'archive') then
    raise invalid_parameter_value using message = 'the duty must be operator, auditor or archive';
  end if;
  lock table agent_bridge.control_changes in exclusive mode;
  select * into earlier from agent_bridge.control_changes changes
  where changes.request = note_change.request;
  if not found then
    insert into agent_bridge.control_changes values (request, action, login, duty);
    return false;
  elsif (earlier.action, earlier.login, earlier.duty) is distinct from (action, login, duty) then
    raise unique_violation
      using message = format('request %s made a different change; use a new UUID', request);
  end if;
  return true;
end $$;

create function agent_bridge.register_control_member(
  request uuid, login name, duty text, out replayed boolean)
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  replayed := agent_bridge.note_change(request, 'register', login, duty);
  if replayed then
    return;
  elsif not exists (select from pg_roles where rolname = login and rolcanlogin) then
    raise invalid_parameter_value
      using message = format('there is no login %s; create it with CREATE ROLE ... LOGIN', login);
  elsif pg_has_role(login, '@runtime@', 'member') then
    raise invalid_parameter_value using message = format(
      '%s already has a gateway''s rights; give the %s duty a login of its own', login, duty);
  end if;
  insert into agent_bridge.control_members values (login, duty) on conflict do nothing;
  execute format('grant %I to %I', agent_bridge.role_of(duty), login);
end $$;

-- Waits for the login's appends that are under way, so none commits after this does.
create function agent_bridge.revoke_control_member(
  request uuid, login name, duty text, out replayed boolean)
language plpgsql set search_path = pg_catalog, pg_temp as $$
begin
  replayed := agent_bridge.note_change(request, 'revoke', login, duty);
  if replayed then
    return;
  end if;
  delete from agent_bridge.control_members members
  where members.login = revoke_control_member.login and members.duty = revoke_control_member.duty;
  if exists (select from pg_roles where rolname = login) then
    execute format('revoke %I from %I', agent_bridge.role_of(duty), login);
  elsif not found then
    raise invalid_parameter_value using message = format('there is no login %s', login);
  end if;
end $$;

grant usage on schema agent_bridge to @runtime@, @operator@, @auditor@, @archive@;
grant select on agent_bridge.migrations, agent_bridge.safeguards, agent_bridge.control_members
  to @runtime@, @operator@, @auditor@, @archive@;
grant select on agent_bridge.control_changes to @auditor@;
grant execute on function agent_bridge.holds, agent_bridge.require
  to @runtime@, @operator@, @auditor@, @archive@;
