import java.math.BigDecimal;
import java.sql.*;
import java.util.*;

/** Prints what PostgreSQL's JDBC driver makes of the schema `shop`, a line for each question. */
public class Reflect {
    static void print(String title, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> cells = new ArrayList<>();
            for (String column : columns) cells.add(rows.getString(column));
            found.add(String.join(":", cells));
        }
        System.out.println(title + "=" + String.join(" ", found));
    }

    public static void main(String[] arguments) throws Exception {
        Connection db = DriverManager.getConnection(arguments[0], "admin", System.getenv("PGPASSWORD"));
        DatabaseMetaData meta = db.getMetaData();
        print("schemas", meta.getSchemas(null, "sh%"), "TABLE_SCHEM");
        String[] kinds = {"TABLE", "VIEW"};
        print("tables", meta.getTables(null, "shop", "%", kinds), "TABLE_NAME", "TABLE_TYPE");
        print("columns", meta.getColumns(null, "shop", "orders", "%"),
            "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE");
        print("primary", meta.getPrimaryKeys(null, "shop", "orders"), "COLUMN_NAME", "KEY_SEQ");
        print("foreign", meta.getImportedKeys(null, "shop", "orders"),
            "FKCOLUMN_NAME", "PKTABLE_NAME", "PKCOLUMN_NAME");
        print("indexes", meta.getIndexInfo(null, "shop", "orders", false, false), "COLUMN_NAME");
        print("functions", meta.getFunctions(null, "shop", "n%"), "FUNCTION_NAME");
        print("arguments", meta.getProcedureColumns(null, "shop", "net", "%"), "TYPE_NAME");
        System.out.println("types=" + meta.getTypeInfo().next());

        db.setAutoCommit(false);
        db.createStatement().execute("CREATE TEMP TABLE kept (n INT, d DECIMAL(10,2), t TIMESTAMP, s TEXT)");
        PreparedStatement insert = db.prepareStatement("INSERT INTO kept VALUES (?, ?, ?, ?)");
        for (int n = 0; n < 20; n++) {
            insert.setInt(1, n);
            insert.setBigDecimal(2, BigDecimal.valueOf(n - 10, 2));
            insert.setTimestamp(3, Timestamp.valueOf("2024-02-29 01:02:03.5"));
            insert.setString(4, n % 2 == 0 ? null : "odd");
            insert.addBatch();
        }
        System.out.println("inserted=" + Arrays.stream(insert.executeBatch()).sum());
        // From its sixth run on, the driver names a statement and asks for binary results.
        PreparedStatement select = db.prepareStatement("SELECT * FROM kept WHERE n < ? ORDER BY n");
        select.setFetchSize(1);
        select.setLong(1, 2);
        for (int run = 0; run < 8; run++) print("run" + run, select.executeQuery(), "n", "d", "t", "s");
        db.commit();
    }
}
