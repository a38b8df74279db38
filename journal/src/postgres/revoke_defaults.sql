-- Revokes what default privileges granted to other roles on the objects that a migration created.
do $$
declare
  extra_grant record;
begin
  for extra_grant in
    select distinct subject, case grantee when 0 then 'public' else grantee::regrole::text end as holder
    from (
      select 'schema agent_bridge', nspowner, nspacl from pg_namespace where nspname = 'agent_bridge'
      union all
      select 'table ' || oid::regclass, relowner, relacl from pg_class
      where relnamespace = 'agent_bridge'::regnamespace and relkind = 'r'
      union all
      select 'function ' || oid::regprocedure, proowner, coalesce(proacl, acldefault('f', proowner))
      from pg_proc where pronamespace = 'agent_bridge'::regnamespace
    ) owned (subject, owner, grants), aclexplode(grants)
    where grantee <> owner
      and grantee::regrole::text not in ('@runtime@', '@operator@', '@auditor@', '@archive@')
  loop
    execute format('revoke all on %s from %s', extra_grant.subject, extra_grant.holder);
  end loop;
end $$
