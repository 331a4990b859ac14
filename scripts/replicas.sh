# The part of scripts/servers that gives PostgreSQL or MariaDB a replica, and promotes it.

sql() {
    local kind=$1 port
    port=$(port "$2")
    case $kind in
    postgres) PGPASSWORD=saga "$(postgres_tool psql)" -qAtX -h 127.0.0.1 -p "$port" -U saga -d postgres -c "$3" ;;
    mariadb) MYSQL_PWD=saga mariadb --no-defaults -BN -h 127.0.0.1 -P "$port" -u saga -e "$3" ;;
    esac 2>>"$dir/$2.log"
}

sql_gives() { [[ $(sql "$2" "$3" "$4") == "$1" ]]; }

# The replica begins as a copy of the killed server's files, so both recover to the same point.
replicate() {
    local server=$1 mode=$2
    [[ $server =~ ^(postgres|mariadb)$ && $mode =~ ^a?sync$ ]] || usage
    [[ -f $dir/$server.prepared ]] || die "$server was never started in $dir"
    terminate replica KILL
    terminate "$server" KILL
    rm -rf "$dir/replica"
    cp -a "$dir/$server" "$dir/replica"
    "replicate_$server" "$mode"
}

replicate_postgres() {
    local standbys=''
    [[ $1 == async ]] || standbys='*'
    spawn_postgres postgres -c synchronous_standby_names="$standbys" -c wal_keep_size=2GB
    await postgres answers postgres
    touch "$dir/replica/data/standby.signal"
    spawn_postgres replica -c wal_retrieve_retry_interval=100 \
        -c primary_conninfo="host=127.0.0.1 port=$(port postgres) user=saga password=saga"
    await replica sql_gives "$1" postgres postgres \
        "SELECT sync_state FROM pg_stat_replication WHERE state = 'streaming'"
}

replicate_mariadb() {
    local waits=OFF
    [[ $1 == async ]] || waits=ON
    # The account exists, and setting it up again would wait for the replica.
    echo 'DO 0;' | tee "$dir/mariadb/account.sql" >"$dir/replica/account.sql"
    spawn_mysqld mariadb --server-id=1 --log-bin=changes --sync-binlog=1 --binlog-format=ROW \
        --rpl-semi-sync-master-enabled=$waits --rpl-semi-sync-master-wait-point=AFTER_SYNC \
        --rpl-semi-sync-master-timeout=3600000
    spawn_mysqld replica --server-id=2 --rpl-semi-sync-slave-enabled=$waits --relay-log=relayed \
        --innodb-flush-log-at-trx-commit=0
    await mariadb answers mariadb
    await replica answers replica
    sql mariadb replica "CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = $(port mariadb),
        MASTER_USER = 'saga', MASTER_PASSWORD = 'saga', MASTER_USE_GTID = no,
        MASTER_LOG_FILE = 'changes.000001', MASTER_LOG_POS = 4; START SLAVE"
    await replica sql_gives 1 mariadb mariadb \
        "SELECT COUNT(*) FROM information_schema.processlist WHERE command = 'Binlog Dump'"
}

fail_over() {
    local server=$1 lag=$2
    [[ $server =~ ^(postgres|mariadb)$ && $lag =~ ^[0-9.]+$ ]] || usage
    running replica || die "$server has no replica: run \`scripts/servers replicate\`"
    case $server in
    postgres) terminate replica KILL ;;
    mariadb) sql mariadb replica "STOP SLAVE IO_THREAD" ;;
    esac
    sleep "$lag"
    terminate "$server" KILL
    [[ $server == postgres ]] || finish_mariadb_replica
    rm -rf "${dir:?}/$server"
    mv "$dir/replica" "$dir/$server"
    # PostgreSQL comes up as a standby, so clients first meet a read-only server.
    bring_up "$server"
    [[ $server == postgres ]] || return 0
    (cd "$dir" && "${unprivileged[@]}" "$(postgres_tool pg_ctl)" promote --silent -D postgres/data) ||
        fail_with_log postgres "was not promoted"
}

# Applies all that the replica has received, and stops it.
finish_mariadb_replica() {
    await replica sql_gives 1 mariadb replica \
        "SELECT COUNT(*) FROM information_schema.processlist WHERE state LIKE '%read all relay log%'"
    sql mariadb replica "STOP SLAVE; RESET SLAVE ALL"
    terminate replica TERM
}
