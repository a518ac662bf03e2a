import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.DeliveryMode;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.ObjectMessage;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * JmsClient URL PATIENCE_MILLIS: answers each line of its input with one line.
 *
 * <pre>
 * send QUEUE TYPE PERSISTENT   sends a message of that type that says "order-42"; answers "sent"
 * read QUEUE ORIGIN            takes a message that was first sent to ORIGIN; answers its type and what it says
 * </pre>
 */
public class JmsClient {
    private static final String CONTENT = "order-42";

    public static void main(String[] args) throws JMSException, IOException {
        ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(args[0]);
        factory.setAlwaysSyncSend(true);
        Connection connection = factory.createConnection();
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                String[] words = line.split(" ");
                System.out.println(words[0].equals("send")
                        ? send(session, words[1], words[2], Boolean.parseBoolean(words[3]))
                        : read(session, words[1], words[2], Long.parseLong(args[1])));
            }
        } finally {
            connection.close();
        }
    }

    private static String send(Session session, String queue, String type, boolean persistent) throws JMSException {
        Message message = create(session, type);
        message.setStringProperty("origin", queue);
        MessageProducer producer = session.createProducer(session.createQueue(queue));
        producer.setDeliveryMode(persistent ? DeliveryMode.PERSISTENT : DeliveryMode.NON_PERSISTENT);
        producer.send(message);
        producer.close();
        return "sent";
    }

    private static Message create(Session session, String type) throws JMSException {
        switch (type) {
            case "MapMessage":
                MapMessage map = session.createMapMessage();
                map.setString("content", CONTENT);
                return map;
            case "StreamMessage":
                StreamMessage stream = session.createStreamMessage();
                stream.writeString(CONTENT);
                return stream;
            case "ObjectMessage":
                return session.createObjectMessage(CONTENT);
            case "TextMessage":
                return session.createTextMessage(CONTENT);
            case "BytesMessage":
                return session.createBytesMessage(); // empty, as the first three look over STOMP
            default:
                throw new IllegalArgumentException(type);
        }
    }

    private static String read(Session session, String queue, String origin, long patience) throws JMSException {
        MessageConsumer consumer = session.createConsumer(session.createQueue(queue), "origin = '" + origin + "'");
        Message message = consumer.receive(patience);
        consumer.close();
        if (message instanceof MapMessage) {
            return "MapMessage " + ((MapMessage) message).getString("content");
        } else if (message instanceof StreamMessage) {
            return "StreamMessage " + ((StreamMessage) message).readString();
        } else if (message instanceof ObjectMessage) {
            return "ObjectMessage " + ((ObjectMessage) message).getObject();
        } else if (message instanceof TextMessage) {
            return "TextMessage " + ((TextMessage) message).getText();
        } else if (message instanceof BytesMessage) {
            return "BytesMessage of " + ((BytesMessage) message).getBodyLength() + " bytes";
        }
        return "nothing";
    }
}
