//! One suite for every server, on both drivers. `scripts/with-servers` starts the real ones.

#[path = "../support/mod.rs"]
mod support;

mod conditions;
mod differences;
mod folders;
mod integrity;
mod inventory;
mod keys;
mod listing;
mod objects;
mod site;
mod transfers;

macro_rules! on_server {
    ($module:ident, $kind:ident, $(#[$ignore:meta])? [$($test:ident in $file:ident),* $(,)?]) => {
        on_server!(@cases $module, $kind, [$(#[$ignore])?], $($test in $file),*);
    };
    (@cases $module:ident, $kind:ident, $ignore:tt, $($test:ident in $file:ident),*) => {
        mod $module {
            $(on_server!(@case $kind, $ignore, $test, $file);)*
        }
    };
    (@case $kind:ident, [$(#[$ignore:meta])?], $test:ident, $file:ident) => {
        async fn $test(driver: objring::Driver) {
            crate::$file::$test(crate::site::Site::new(crate::site::Kind::$kind, driver)).await;
        }
        crate::support::on_both_drivers!($(#[$ignore])? $test);
    };
}

macro_rules! on_every_server {
    ($tests:tt) => {
        on_server!(built_in, BuiltIn, $tests);
        on_real_servers!($tests);
    };
}

macro_rules! on_real_servers {
    ($tests:tt) => {
        on_servers!($tests, minio_tls: MinioTls);
        on_plain_servers!($tests);
    };
}

/// Those that a relay can stand before.
macro_rules! on_plain_servers {
    ($tests:tt) => {
        on_servers!($tests, minio: Minio, minio_2024: Minio2024, seaweedfs: SeaweedFs, garage: Garage, ceph: Ceph, rclone: Rclone);
    };
}

macro_rules! on_servers {
    ($tests:tt, $($module:ident: $kind:ident),*) => {
        $(on_server!($module, $kind, #[ignore = "needs scripts/with-servers"] $tests);)*
    };
}

on_every_server!([
    awkward_keys_stay_distinct_and_unchanged in objects,
    an_empty_object_works_everywhere in objects,
    ranges_select_exactly_their_bytes in objects,
    conditions_on_reads_hold in objects,
    refusals_carry_the_code in objects,
    a_bucket_is_made_and_used in objects,
    signed_payloads_are_accepted in objects,
    readers_and_writers_stream in transfers,
    an_open_object_is_read_anywhere_and_a_parked_reader_resumes in transfers,
    files_go_up_and_come_down in transfers,
    parts_can_be_sent_by_hand in transfers,
    copies_keep_bytes_and_metadata in transfers,
    over_a_thousand_keys_are_listed_read_and_deleted in listing,
    a_delimiter_rolls_up_folders in listing,
    folders_are_listed_in_parallel_and_added_up in listing,
    folders_are_synced_and_moved in folders,
    a_bucket_is_listed_and_deleted_only_when_empty in inventory,
    versions_are_kept_and_listed_or_refused in inventory,
    tags_are_set_or_refused_and_the_object_stays in inventory,
    uploads_are_listed_by_prefix_and_aborted in inventory,
    checksums_are_verified_where_the_server_has_them in differences,
    conditional_writes_are_honoured_or_refused in conditions,
    conditional_copies_and_deletes_are_honoured_or_refused in conditions,
    one_of_many_writers_takes_a_lock in conditions,
    odd_keys_are_stored_as_named_or_refused in keys,
    an_odd_key_never_reaches_its_neighbour in keys,
    a_key_with_two_oddities_never_reaches_its_neighbour in keys,
    a_folder_is_not_read_as_an_empty_object in keys,
    two_spaces_in_metadata_are_signed_as_one in differences,
    a_wrong_region_is_corrected in differences,
]);

mod beside_curl {
    macro_rules! with_curl {
        ($tests:tt) => {
            on_server!(
                built_in,
                BuiltIn,
                #[ignore = "needs curl"]
                $tests
            );
            on_real_servers!($tests);
        };
    }

    with_curl!([
        an_object_comes_back_with_its_attributes in objects,
        presigned_urls_work_for_another_client in objects,
        a_large_object_moves_in_parts in transfers,
        a_dropped_upload_is_aborted in transfers,
        a_copy_in_parts_keeps_the_tags in differences,
    ]);
}

mod through_a_relay {
    macro_rules! without_tls {
        ($tests:tt) => {
            on_server!(built_in, BuiltIn, $tests);
            on_plain_servers!($tests);
        };
    }

    without_tls!([
        a_damaged_upload_is_sent_again_or_fails in integrity,
        the_md5_is_dropped_where_the_crc_is_verified in integrity,
    ]);
}

on_server!(minio_only, Minio, #[ignore = "needs MinIO"] [
    versions_are_read_copied_and_deleted in differences,
    a_versioned_download_outlives_an_overwrite in differences,
    small_and_large_downloads_are_verified_and_a_flipped_byte_fails in integrity,
]);

on_server!(ceph_only, Ceph, #[ignore = "needs Ceph"] [
    a_bucket_is_named_with_its_tenant in differences,
]);

on_server!(minio_tls_only, MinioTls, #[ignore = "needs MinIO"] [
    a_customer_key_encrypts_every_part in differences,
]);
