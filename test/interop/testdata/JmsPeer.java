import static java.nio.charset.StandardCharsets.UTF_8;

import java.util.Base64;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.MessageProducer;
import javax.jms.Session;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * JmsPeer URL FROM TO COUNT: reads messages with ActiveMQ's own client, prints the type, the content in base64 and the
 * "note" property of each, and answers each with a new message of the same type and content. Last, it sends a
 * text with an emoji.
 */
public class JmsPeer {
    private static final long PATIENCE_MILLIS = 60_000;

    public static void main(String[] args) throws JMSException {
        Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection();
        try {
            connection.start();
            Session session = connection.createSession(false, Session.AUTO_ACKNOWLEDGE);
            MessageConsumer from = session.createConsumer(session.createQueue(args[1]));
            MessageProducer to = session.createProducer(session.createQueue(args[2]));
            for (int left = Integer.parseInt(args[3]); left > 0; left--) {
                to.send(printAndAnswer(session, from.receive(PATIENCE_MILLIS)));
            }
            to.send(session.createTextMessage("from Java \uD83D\uDE00"));
        } finally {
            connection.close();
        }
    }

    private static Message printAndAnswer(Session session, Message message) throws JMSException {
        if (message == null) {
            throw new IllegalStateException("no message came");
        }
        String type;
        byte[] content;
        Message answer;
        if (message instanceof TextMessage) {
            String text = ((TextMessage) message).getText();
            type = "TextMessage";
            content = text.getBytes(UTF_8);
            answer = session.createTextMessage(text);
        } else {
            BytesMessage bytes = (BytesMessage) message;
            type = "BytesMessage";
            content = new byte[(int) bytes.getBodyLength()];
            bytes.readBytes(content);
            BytesMessage copy = session.createBytesMessage();
            copy.writeBytes(content);
            answer = copy;
        }
        String note = message.getStringProperty("note");
        Base64.Encoder base64 = Base64.getEncoder();
        System.out.println(type + "," + base64.encodeToString(content) + "," + base64.encodeToString(note.getBytes(UTF_8)));
        answer.setStringProperty("note", note);
        answer.setJMSCorrelationID(message.getJMSCorrelationID());
        return answer;
    }
}
