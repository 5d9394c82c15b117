import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.HttpURLConnection;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/** Sends each batch of Debezium's changes to one index, in one request that also makes it searchable. */
public class BulkSink {
    private static final JsonFactory JSON = new JsonFactory().setRootValueSeparator(null);

    private final URI address;
    private final boolean isSolr;
    private final ByteArrayOutputStream body = new ByteArrayOutputStream();

    BulkSink(String index, boolean isSolr) {
        this.isSolr = isSolr;
        address = URI.create(index + (isSolr ? "/update?softCommit=true" : "/_bulk?refresh=true&filter_path=errors"));
    }

    /** Takes the file of Debezium's settings, the index's address, and the engine's name. */
    public static void main(String[] arguments) throws IOException {
        var settings = new Properties();
        settings.load(Files.newBufferedReader(Path.of(arguments[0])));
        var sink = new BulkSink(arguments[1], arguments[2].equals("solr"));
        DebeziumEngine.create(Connect.class)
            .using(settings)
            .notifying((changes, committer) -> {
                sink.send(changes);
                if (!changes.isEmpty()) {
                    committer.markProcessed(changes.get(changes.size() - 1));
                }
                committer.markBatchFinished();
            })
            .using((isSuccess, message, error) -> {
                System.err.println(message);
                if (error != null) {
                    error.printStackTrace();
                }
                Runtime.getRuntime().halt(1);
            })
            .build()
            .run();
    }

    private void send(List<ChangeEvent<SourceRecord, SourceRecord>> changes) {
        if (changes.isEmpty()) {
            return;
        }
        try {
            body.reset();
            try (var json = JSON.createGenerator(body)) {
                if (isSolr) {
                    writeForSolr(json, changes);
                } else {
                    writeForOpenSearch(json, changes);
                }
            }
            post();
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    private static void writeForSolr(JsonGenerator json, List<ChangeEvent<SourceRecord, SourceRecord>> changes)
            throws IOException {
        json.writeStartObject();
        for (var change : changes) {
            var row = rowOf(change);
            json.writeObjectFieldStart(row == null ? "delete" : "add");
            if (row == null) {
                json.writeStringField("id", idOf(change));
            } else {
                json.writeFieldName("doc");
                write(json, row);
            }
            json.writeEndObject();
        }
        json.writeEndObject();
    }

    private static void writeForOpenSearch(JsonGenerator json, List<ChangeEvent<SourceRecord, SourceRecord>> changes)
            throws IOException {
        for (var change : changes) {
            var row = rowOf(change);
            json.writeStartObject();
            json.writeObjectFieldStart(row == null ? "delete" : "index");
            json.writeStringField("_id", idOf(change));
            json.writeEndObject();
            json.writeEndObject();
            json.writeRaw('\n');
            if (row != null) {
                write(json, row);
                json.writeRaw('\n');
            }
        }
    }

    /** Returns null for a deletion. */
    private static Struct rowOf(ChangeEvent<SourceRecord, SourceRecord> change) {
        return ((Struct) change.value().value()).getStruct("after");
    }

    private static String idOf(ChangeEvent<SourceRecord, SourceRecord> change) {
        return ((Struct) change.value().key()).get("id").toString();
    }

    private static void write(JsonGenerator json, Struct row) throws IOException {
        json.writeStartObject();
        for (Field field : row.schema().fields()) {
            Object value = row.get(field);
            if (value instanceof Number number) {
                json.writeNumberField(field.name(), number.longValue());
            } else if (value != null) {
                json.writeStringField(field.name(), (String) value);
            }
        }
        json.writeEndObject();
    }

    private void post() throws IOException {
        var request = (HttpURLConnection) address.toURL().openConnection();
        request.setRequestProperty("Content-Type", "application/json");
        request.setFixedLengthStreamingMode(body.size());
        request.setDoOutput(true);
        try (var output = request.getOutputStream()) {
            body.writeTo(output);
        }
        try (var input = request.getInputStream()) {
            if (new String(input.readAllBytes()).contains("\"errors\":true")) {
                throw new IOException("The engine refused some documents.");
            }
        }
    }
}
