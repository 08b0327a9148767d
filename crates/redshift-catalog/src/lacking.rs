//! The system relations that Redshift has and we do not. They are refused by name, since an empty
//! one would pass for an answer.

use std::collections::HashSet;
use std::sync::LazyLock;

const PG_CATALOG: &str = "\
    pg_aggregate pg_amop pg_amproc pg_cast pg_class_extended pg_conversion pg_library \
    pg_listener pg_opclass pg_operator pg_shdepend pg_stat_all_indexes pg_stat_all_tables \
    pg_stat_database pg_stat_user_indexes pg_stat_user_tables pg_statio_user_tables pg_statistic \
    pg_statistic_indicator stl_aggr stl_alert_event_log stl_analyze stl_analyze_compression \
    stl_bcast stl_commit_stats stl_delete stl_disk_full_diag stl_dist stl_error stl_explain \
    stl_file_scan stl_hash stl_hashjoin stl_insert stl_limit stl_merge stl_mergejoin \
    stl_mv_state stl_nestloop stl_parse stl_plan_info stl_project stl_query_metrics \
    stl_restarted_sessions stl_return stl_s3client stl_s3client_error stl_save stl_scan \
    stl_schema_quota_violations stl_sessions stl_sort stl_sshclient_error stl_stream_segs \
    stl_tr_conflict stl_undone stl_unique stl_usage_control stl_userlog stl_vacuum stl_window \
    stl_wlm_error stl_wlm_query stl_wlm_rule_action stv_active_cursors stv_blocklist \
    stv_cursor_configuration stv_exec_state stv_load_state stv_ml_model_info \
    stv_node_storage_capacity stv_partitions stv_query_metrics stv_startup_recovery_state \
    stv_tbl_trans stv_wlm_classification_config stv_wlm_qmr_config stv_wlm_query_queue_state \
    stv_wlm_query_state stv_wlm_query_task_state stv_wlm_service_class_config \
    stv_wlm_service_class_state svcs_alert_event_log svcs_compile svcs_concurrency_scaling_usage \
    svcs_explain svcs_plan_info svcs_query_summary svcs_s3list svcs_s3log \
    svcs_s3partition_summary svcs_s3query_summary svcs_stream_segs svcs_unload_log \
    svl_auto_worker_action svl_compile svl_datashare_change_log svl_datashare_cross_region_usage \
    svl_datashare_usage_consumer svl_datashare_usage_producer svl_federated_query \
    svl_multi_statement_violations svl_mv_refresh_status svl_qerror svl_query_metrics \
    svl_query_metrics_summary svl_query_queue_info svl_query_report svl_query_summary svl_s3list \
    svl_s3log svl_s3partition svl_s3partition_summary svl_s3query svl_s3query_summary \
    svl_s3retries svl_spatial_simplify svl_spectrum_scan_error svl_stored_proc_call \
    svl_stored_proc_messages svl_terminate svl_udf_log svl_vacuum_percentage \
    svv_alter_table_recommendations svv_attached_masking_policy svv_copy_job_integrations \
    svv_datashare_consumers svv_datashare_objects svv_datashare_privileges svv_datashares \
    svv_default_privileges svv_diskusage svv_iam_privileges svv_identity_providers \
    svv_integration svv_integration_table_state svv_interleaved_columns svv_language_privileges \
    svv_masking_policy svv_ml_model_info svv_ml_model_privileges svv_query_inflight \
    svv_query_state svv_rls_applied_policy svv_rls_attached_policy svv_rls_policy \
    svv_rls_relation svv_role_grants svv_roles svv_system_privileges svv_user_grants \
    svv_vacuum_progress svv_vacuum_summary sys_analyze_compression_history sys_analyze_history \
    sys_applied_masking_policy_log sys_auto_table_optimization sys_child_query_text sys_copy_job \
    sys_copy_job_detail sys_copy_job_info sys_copy_replacements sys_datashare_change_log \
    sys_datashare_usage_consumer sys_datashare_usage_producer sys_external_query_detail \
    sys_external_query_error sys_integration_activity sys_integration_table_activity \
    sys_integration_table_state_change sys_load_detail sys_mv_refresh_history sys_mv_state \
    sys_procedure_call sys_procedure_messages sys_query_explain sys_restore_log \
    sys_restore_state sys_schema_quota_violations sys_serverless_usage sys_session_history \
    sys_spatial_simplify sys_stream_scan_errors sys_stream_scan_states sys_transaction_history \
    sys_udf_log sys_unload_detail sys_userlog sys_vacuum_history";

const INFORMATION_SCHEMA: &str = "\
    applicable_roles column_domain_usage column_privileges column_udt_usage \
    constraint_table_usage data_type_privileges domain_constraints domain_udt_usage domains \
    element_types enabled_roles role_column_grants role_routine_grants role_usage_grants \
    routine_privileges sql_features sql_implementation_info sql_languages sql_packages \
    sql_sizing sql_sizing_profiles triggered_update_columns triggers usage_privileges \
    view_column_usage";

pub(crate) fn has(schema: &str, name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| PG_CATALOG.split(' ').collect());
    match schema {
        "pg_catalog" => NAMES.contains(name),
        "information_schema" => INFORMATION_SCHEMA.split(' ').any(|known| known == name),
        _ => false,
    }
}
