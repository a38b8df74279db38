-- What protects the journal, as (subject, fact) rows that read the same on every major version.
-- A subject is spelt as GRANT spells it.
with tables as (
  select pg_class.*, 'table ' || oid::regclass as subject from pg_class
  where relnamespace = 'agent_bridge'::regnamespace and relkind = 'r'
), functions as (
  select pg_proc.*, 'function ' || oid::regprocedure as subject from pg_proc
  where pronamespace = 'agent_bridge'::regnamespace
), roles as (
  select pg_roles.*, 'role ' || rolname as subject from pg_roles
  where rolname in ('@runtime@', '@operator@', '@auditor@', '@archive@')
), owned (subject, owner, grants, columns) as (
  select 'schema agent_bridge', nspowner, nspacl, '' from pg_namespace where nspname = 'agent_bridge'
  union all
  select subject, relowner, relacl, '' from tables
  union all
  select subject, relowner, attacl, format(' (%I)', attname)
  from tables join pg_attribute on attrelid = tables.oid where attacl is not null
  union all
  select subject, proowner, coalesce(proacl, acldefault('f', proowner)), '' from functions
)
select subject, 'its owner is the schema''s' as fact from owned
where columns = '' and owner = (select nspowner from pg_namespace where nspname = 'agent_bridge')
union
select subject, format('grant %s%s to %s%s', lower(privilege_type), columns,
  case grantee when 0 then 'public' else grantee::regrole::text end,
  case when is_grantable then ' with grant option' end)
from owned, aclexplode(grants) where grantee <> owner
union
select subject, 'row-level security is forced' from tables
where relrowsecurity and relforcerowsecurity
union
select subject, 'it is logged' from tables where relpersistence = 'p'
union
select subject, format('key %s', pg_get_constraintdef(pg_constraint.oid))
from tables join pg_constraint on conrelid = tables.oid where contype = 'p'
union
select subject, format('policy %I (%s, %s, %s) using %s check %s', polname, polcmd, polpermissive,
  polroles, pg_get_expr(polqual, polrelid), pg_get_expr(polwithcheck, polrelid))
from tables join pg_policy on polrelid = tables.oid
union
select subject, pg_get_triggerdef(pg_trigger.oid) from tables join pg_trigger on tgrelid = tables.oid
where not tgisinternal and tgenabled in ('O', 'A')
union
select subject, format('rule %I', rulename) from tables join pg_rewrite on ev_class = tables.oid
union
select subject, 'definition ' || left(encode(sha256(convert_to(
  concat_ws(' ', prosecdef, provolatile, proconfig, prosrc), 'UTF8')), 'hex'), 16)
from functions
union
select subject, 'it has no special rights' from roles
where not (rolsuper or rolcanlogin or rolcreaterole or rolreplication or rolbypassrls)
union
select subject, format('member of %s', roleid::regrole)
from roles join pg_auth_members on member = roles.oid
