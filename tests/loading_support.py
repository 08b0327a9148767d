"""A bucket that the warehouse can reach, for the tests of COPY, UNLOAD and Spectrum."""

import io

import pyarrow.parquet as pq
from support import allow

REDSHIFT = {"Service": "redshift.amazonaws.com"}


def associated_role(server, *statements, trusts=REDSHIFT):
    """The ARN of a new role that the namespace may use. Its first is the default."""
    arn = server.role(*statements, trusts=trusts)
    serverless, name = server.client("redshift-serverless"), "default-namespace"
    namespace = serverless.get_namespace(namespaceName=name)["namespace"]
    default = namespace.get("defaultIamRoleArn") or arn
    roles = getattr(server, "associated_roles", []) + [arn]
    serverless.update_namespace(namespaceName=name, iamRoles=roles, defaultIamRoleArn=default)
    server.associated_roles = roles
    return arn


def parquet(table, **options):
    file = io.BytesIO()
    pq.write_table(table, file, **options)
    return file.getvalue()


class Files:
    """A test's bucket, and a connection that loads from it as the default role."""

    def __init__(self, db, s3, bucket):
        self.db, self.s3, self.bucket = db, s3, bucket
        if not hasattr(db.server, "associated_roles"):
            associated_role(db.server, allow("*"))

    def url(self, key=""):
        return f"s3://{self.bucket}/{key}"

    def put(self, key, body):
        self.s3.put_object(Bucket=self.bucket, Key=key, Body=body)
        return self.url(key)

    def objects(self, prefix=""):
        listed = self.s3.list_objects_v2(Bucket=self.bucket, Prefix=prefix).get("Contents", [])
        keys = [entry["Key"] for entry in listed]
        return {k: self.s3.get_object(Bucket=self.bucket, Key=k)["Body"].read() for k in keys}

    def copy(self, columns, body, options=""):
        """The statement that loads this file into a new table `t` with these columns."""
        self.db.run(f"DROP TABLE IF EXISTS t; CREATE TABLE t ({columns})")
        return f"COPY t FROM '{self.put('file', body)}' IAM_ROLE default {options}"

    def loaded(self, columns, body, options=""):
        self.db.run(self.copy(columns, body, options))
        return self.db.rows("SELECT * FROM t ORDER BY 1")

    def errors(self, wanted="line_number, TRIM(colname), err_code"):
        """Those of the last COPY."""
        query = f"SELECT {wanted} FROM stl_load_errors WHERE query = pg_last_copy_id()"
        return self.db.rows(f"{query} ORDER BY line_number")

    def findings(self, last="pg_last_copy_id()"):
        found = self.db.server.findings(self.db.value(f"SELECT {last}"))
        return {(finding["kind"], finding.get("column"), finding["count"]) for finding in found}
